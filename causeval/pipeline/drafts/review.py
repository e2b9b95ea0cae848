"""Accept or reject staged drafts. No model is called."""

import json
import os
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from causeval import redact
from causeval.authoring.cases import case_hash
from causeval.authoring.destination import accepted_file
from causeval.authoring.eval_file import EditableFile, WrittenCase
from causeval.authoring.own_form import add_to_promptfoo, add_to_skill, fits_own_form
from causeval.authoring.staging import (
    fails_with_its_rule,
    is_waiting,
    open_staging,
    provenance_of,
    read_staged,
    to_draft,
)
from causeval.checks.deterministic import problems
from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.drafts import Draft
from causeval.model.evals import Eval
from causeval.model.rules import RuleFinder
from causeval.pipeline.drafts.draft_files import earlier_reports, prompt_hash, staging_path
from causeval.pipeline.last_report import refresh_pages
from causeval.pipeline.project import load_project
from causeval.pipeline.snapshots import take_snapshot
from causeval.pipeline.store import Store
from causeval.project.config import load_config
from causeval.project.dot_env import remember_secrets
from causeval.project.evals import find_eval_files, load_suite, without_strays
from causeval.project.options import Options, as_list
from causeval.suites.adapters import adapter_for
from causeval.suites.skills.finding import as_skills

_COMMENT = "Drafted by `causeval generate`, and accepted in `causeval review`."


class Review:
    def __init__(self, options: Options) -> None:
        remember_secrets()
        self._loaded = loaded = load_config(options.config_path)
        self._globs = (as_list(options.evals), Path()) if options.evals else (loaded.config.evals, loaded.root)
        self._store = Store.at(options.out, loaded.root)
        self.path = staging_path(loaded, self._store)
        # Review also works without the prompt. The drafts then only lack their rules' ids.
        self._finder, self._prompt_hash = RuleFinder(()), None
        self._options = options
        self.written: dict[Path, None] = {}
        """The files that accepted drafts went to."""
        self.hints: dict[str, None] = {}
        if options.prompt or loaded.config.prompt:
            project = load_project(as_skills(options, loaded), loaded)
            reports = earlier_reports(project)
            self._finder = RuleFinder(reports[0].rules if reports else take_snapshot(project, None).rules)
            self._prompt_hash = prompt_hash(project)
            # A prompt as sent has a different hash from its source file. That must not make a proof look out of date.
            if any(provenance_of(case).prompt for case in read_staged(self.path)) and not reports:
                self._prompt_hash = None

    def waiting(self) -> list[Draft]:
        return [to_draft(case, self._finder, self._prompt_hash) for case in read_staged(self.path) if is_waiting(case)]

    def to_json(self, accepted: Sequence[str], rejected: Sequence[str]) -> str:
        """What `causeval review --json` prints."""
        drafts = redact.redact_data([draft.model_dump() for draft in self.waiting()])
        done = {"schemaVersion": 1, "accepted": accepted, "rejected": rejected, "drafts": drafts}
        return json.dumps(done, indent=2, ensure_ascii=False) + "\n"

    @cached_property
    def destination(self) -> Path:
        settings = self._loaded.config.generate
        wanted = self._loaded.root / settings.accepted_file
        is_beside_a_suite = (
            any(provenance_of(case).prompt for case in read_staged(self.path)) and not self._options.evals
        )
        is_chosen = "accepted_file" in settings.model_fields_set
        path = wanted if is_beside_a_suite else accepted_file(wanted, is_chosen, *self._globs)
        if path.resolve() == self.path.resolve():
            raise UsageError("generate.acceptedFile and generate.stagingFile are the same file. Change one.")
        return path

    def choose(self, accept: Sequence[str], reject: Sequence[str]) -> tuple[list[str], list[str]]:
        """The ids to accept and to reject. A named id overrides `proven` and `unproven`, which override `all`."""
        waiting, known = self.waiting(), [case.id for case in read_staged(self.path)]
        proven = [draft.id for draft in waiting if draft.proof == "proven"]
        groups = {
            "all": (0, [draft.id for draft in waiting]),
            "proven": (1, proven),
            "unproven": (1, [draft.id for draft in waiting if draft.proof == "unproven"]),
        }
        claims: tuple[dict[str, int], dict[str, int]] = {}, {}
        for claim, values in zip(claims, (accept, reject), strict=True):
            for value in values:
                for name in [value] if value in known else value.replace(",", " ").split() or [value]:
                    rank, ids = (2, [name]) if name in known else groups.get(name.lower()) or self._unknown(name, known)
                    claim |= {draft_id: max(rank, claim.get(draft_id, 0)) for draft_id in ids}
        yes, no = claims
        if both := [draft_id for draft_id in yes if yes[draft_id] == no.get(draft_id)]:
            raise UsageError(f"{both[0]} is named by both --accept and --reject. Nothing was changed.")
        accepted = [draft_id for draft_id in yes if yes[draft_id] > no.get(draft_id, -1)]
        if failing := [case.id for case in read_staged(self.path) if case.id in accepted and fails_with_its_rule(case)]:
            raise UsageError(
                f"{failing[0]} fails with its rule in place, so it would turn the suite red. "
                f"Edit it in {shown(self.path)}, or mend the prompt and run `causeval generate`. Nothing was changed."
            )
        return accepted, [draft_id for draft_id in no if draft_id not in accepted]

    def decide(self, accepted: Collection[str], rejected: Collection[str]) -> None:
        staging = open_staging(self.path)
        # The copy is written first, so that a failure between the two writes loses nothing.
        if moving := [entry for entry in staging.entries if entry.case.id in accepted]:
            self._accept(self._add_in_own_form(moving))
        staging.entries = [
            entry.marked(provenance_of(entry.case).model_copy(update={"generated": True, "review": "rejected"}))
            if entry.case.id in rejected
            else entry
            for entry in staging.entries
            if entry.case.id not in accepted
        ]
        if moving or rejected:
            staging.save()
            refresh_pages(self._loaded, self._store, has_new_tests=bool(moving))

    def _add_in_own_form(self, entries: Sequence[WrittenCase]) -> list[WrittenCase]:
        """Add drafts to a skill's or promptfoo's own files, in their format.

        Returns the drafts that do not fit there.
        """
        by_home: dict[Path, list[Eval]] = {}
        others = []
        for entry in entries:
            home = provenance_of(entry.case).home
            path = self._loaded.root / home if home else self._options.promptfoo
            if path and fits_own_form(entry.case):
                by_home.setdefault(Path(path), []).append(entry.case)
            else:
                others.append(entry)
        for path, cases in by_home.items():
            is_skills = (
                path.suffix == ".json"
                and "evals" in (path.stem.lower(), path.parent.name)
                and "promptfoo" not in path.name
            )
            self.written[(add_to_skill if is_skills else add_to_promptfoo)(path, cases)] = None
        return others

    def _hint_at_pytest(self, path: Path) -> None:
        adapter = adapter_for(self._options) if self._options.pytest else None
        root = self._loaded.root
        if adapter and path.resolve() not in map(Path.resolve, find_eval_files(adapter.eval_patterns(root), root)):
            setting = f"causeval_evals = {Path(os.path.relpath(path, root)).as_posix()}"
            self.hints[
                f"For plain pytest to run them, add `{setting}` to its settings, and `provider` to causeval.yaml."
            ] = None

    def _accept(self, entries: Sequence[WrittenCase]) -> None:
        if not entries:
            return
        file, staged = EditableFile.open(self.destination, _COMMENT), load_suite([self.path])
        there = {entry.case.id: case_hash(entry.case) for entry in file.entries}
        others = [path for path in find_eval_files(*self._globs) if not path.samefile(self.path)]
        taken = load_suite(without_strays(others)[0]).origins
        added = []
        for entry in (entry for entry in entries if there.get(entry.case.id) != case_hash(entry.case)):
            case = entry.case
            if case.id in taken:
                raise staged.error(case.id, f"has an id that {taken[case.id][0].name} uses too. Rename it.")
            for key, problem in problems(case.expected):
                raise staged.error(case.id, problem, "expected", key)
            draft = to_draft(case, self._finder, self._prompt_hash)
            decided = {"generated": True, "review": "accepted", "runs": [], "case_hash": None, "prompt_hash": None}
            decided |= {"home": None, "assertion": None}
            decided |= {"proof": draft.proof, "model": draft.model, "evidence": draft.evidence if draft.model else None}
            added.append(entry.marked(provenance_of(case).model_copy(update=decided)))
        file.add_and_save(added)
        self.written[file.path] = None
        self._hint_at_pytest(file.path)

    def _unknown(self, name: str, known: Sequence[str]) -> tuple[int, list[str]]:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, n=1))
        raise UsageError(
            f'{shown(self.path)} has no draft "{name}".{hint} `causeval review --list` shows the ids. '
            "Nothing was changed."
        )
