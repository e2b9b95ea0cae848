"""A run that resumes or replays has to ask for the runs that were stored, so the stored file picks the method."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from causeval.errors import UsageError
from causeval.model.choices import Method
from causeval.model.config import Causal
from causeval.model.procedure import CURRENT_PROCEDURE, METHOD_OF_RELEASED_FILES, PROOFS, RELEASED_PROCEDURE
from causeval.project.config import LoadedConfig
from causeval.providers.recordings import Recordings, load_recordings
from causeval.providers.roles import ModelFlags, choose_model
from causeval.verifier.journal import read_header


@dataclass(frozen=True)
class Procedures:
    """The versions of the procedures to follow: one to verify rules, and one to prove drafts."""

    verify: int = CURRENT_PROCEDURE
    proofs: int = CURRENT_PROCEDURE


def follow_stored(causal: Causal, recordings: Recordings | None, journal: Path | None) -> tuple[Causal, Procedures]:
    """A method that the user names, by flag or in the config, always stands."""
    named = causal.method if "method" in causal.model_fields_set else None
    method: str = causal.method
    verify = proofs = CURRENT_PROCEDURE
    if recordings:
        method = named or recordings.method or METHOD_OF_RELEASED_FILES
        verify, proofs = (recordings.procedures.get(name, RELEASED_PROCEDURE) for name in (method, PROOFS))
    if journal and journal.is_file():
        header = read_header(journal)
        method = named or header.method or METHOD_OF_RELEASED_FILES
        verify = header.procedure if header.method in (None, method) else verify
    if method not in get_args(Method) or max(verify, proofs) > CURRENT_PROCEDURE:
        raise UsageError("The recordings or the journal were made by a newer causeval. Upgrade it to use them.")
    return causal.model_copy(update={"method": method}), Procedures(verify, proofs)


def replayed(loaded: LoadedConfig, flags: ModelFlags) -> Recordings | None:
    """The recordings that stand in for the model under test, if any do."""
    # A command that needs the model reports these errors when it connects, and the others must not.
    with suppress(UsageError):
        choice = choose_model(loaded.model("provider"), flags)
        if choice and choice.settings.type == "fixture":
            return load_recordings(loaded.root / choice.settings.recordings)
    return None
