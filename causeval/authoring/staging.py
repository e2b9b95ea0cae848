"""The file in which drafts wait, and where rejected ones are remembered."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from causeval.authoring.cases import case_hash, data_of
from causeval.authoring.eval_file import EditableFile, WrittenCase, read_all
from causeval.model.drafts import HEADING, Draft, Provenance
from causeval.model.evals import Eval
from causeval.model.rules import Rule, RuleFinder
from causeval.text import text_or_json
from causeval.verifier.effects.answers import user_text

_COMMENT = f"""{HEADING}
These drafts count in no metric. Edit them freely, then decide with `causeval review`.
Rejected drafts stay here, so that they are not proposed again."""


def open_staging(path: Path) -> EditableFile:
    return EditableFile.open(path, _COMMENT)


def read_staged(path: Path) -> list[Eval]:
    return read_all(path) if path.exists() else []


def stage(path: Path, cases: Sequence[Eval]) -> None:
    """Add new drafts to the file, and update the proofs of those that are there and unedited.

    The file is read again, since someone may have edited it while the model worked.
    """
    file = open_staging(path)
    index_of = {entry.case.id: index for index, entry in enumerate(file.entries)}
    for case in cases:
        assert case.causeval
        if case.id not in index_of:
            file.entries.append(WrittenCase(case))
        elif case_hash((entry := file.entries[index_of[case.id]]).case) == case.causeval.case_hash:
            review = provenance_of(entry.case).review
            file.entries[index_of[case.id]] = entry.marked(case.causeval.model_copy(update={"review": review}))
    file.save()


def provenance_of(case: Eval) -> Provenance:
    return case.causeval or Provenance(generated=True)


def is_waiting(case: Eval) -> bool:
    return provenance_of(case).review != "rejected" and not fails_with_its_rule(case)


def fails_with_its_rule(case: Eval) -> bool:
    """Whether it failed on the unchanged prompt and was not edited since, so that accepting it would fail the suite."""
    provenance = provenance_of(case)
    has_failed = any((run.side, run.status) == ("baseline", "fail") for run in provenance.runs)
    return has_failed and provenance.proof == "unproven" and provenance.case_hash == case_hash(case)


def rule_of(case: Eval, finder: RuleFinder) -> Rule | None:
    references = filter(None, (*case.covers, provenance_of(case).rule))
    return next(filter(None, map(finder.find, references)), None)


def why_outdated(case: Eval, prompt_hash: str | None) -> str | None:
    """Why the draft's proof no longer holds, or None. A proof holds until the case or the prompt changes."""
    provenance = provenance_of(case)
    if provenance.model and provenance.case_hash != case_hash(case):
        return "It was edited after it was run. `causeval generate` runs it again."
    if provenance.model and prompt_hash and provenance.prompt_hash != prompt_hash:
        return "The prompt changed after it was run. `causeval generate` runs it again."
    return None


def to_draft(case: Eval, finder: RuleFinder, prompt_hash: str | None) -> Draft:
    provenance, rule, outdated = provenance_of(case), rule_of(case, finder), why_outdated(case, prompt_hash)
    data = data_of(case)
    return Draft(
        id=case.id,
        rule_id=rule.id if rule else None,
        rule=rule.statement if rule else " ".join(case.covers),
        dimension=provenance.dimension,
        strengthens=provenance.strengthens,
        proof="unproven" if outdated or not provenance.model else provenance.proof,
        evidence=outdated or provenance.evidence or "It has not been run.",
        model=None if outdated else provenance.model,
        input=user_text(case),
        checks=list(_checks(data.get("expected", {}))),
        case=data,
        runs=[] if outdated else provenance.runs,
        assertion=None if outdated else provenance.assertion,
    )


def _checks(expected: dict[str, object]) -> Iterator[str]:
    for key, values in expected.items():
        for value in values if isinstance(values, list) else [values]:
            yield f"{key}: {text_or_json(value)}"
