"""Give a project that names no prompt the prompts that its suite sends."""

from collections.abc import Sequence
from dataclasses import replace

from causeval import redact
from causeval.errors import Fault, UsageError
from causeval.model.runner import Runner
from causeval.pipeline.project import Project
from causeval.project.tree import DEPENDENCY_FOLDERS, checkout_of, own_files
from causeval.relay.calls import CAUSES
from causeval.sent.prompts import find_sent_prompts
from causeval.sent.sources import Sources
from causeval.suites.watching.watcher import FirstPass

_NAME_IT = "To go on without watching, name the prompt's file: `causeval scan .` lists them."


def with_sent_prompts(project: Project, runner: Runner, picked: Sequence[int]) -> Project:
    """It runs the suite once, unless listing the tests has done so."""
    watcher, root = project.watcher, project.loaded.root.resolve()
    assert watcher
    if not watcher.has_tried_first_pass:
        try:
            runner.take_first_pass([case.id for case in runner.evals])
        except Fault as fault:
            raise UsageError(f"The suite must run once to show its prompts, but {fault.message.rstrip('.')}.") from None
    seen = watcher.first_pass or FirstPass()
    if not seen.calls:
        raise UsageError(_why_no_call(seen, watcher.budget.refusal))
    tests = {path.resolve() for path in project.suite.files}
    tests |= {root / case.id.partition("::")[0] for case in project.suite.evals}
    paths = own_files(checkout_of(root), lambda _: True, DEPENDENCY_FOLDERS.__contains__)
    found = find_sent_prompts(seen.calls, Sources(root, paths, tests), picked)
    for file in found.files:
        redact.remember_key_lines(file.text)
    project = replace(project, files=found.files, warnings=[*project.warnings, *found.warnings])
    watcher.rewrite_for = found.rewriter.for_version
    runner.take_sent_prompts(project.texts)
    return project


def _why_no_call(seen: FirstPass, refusal: Fault | None) -> str:
    problem = "No prompt is named, and no model call of the suite could be seen"
    if refusal:
        return f"{problem}: {refusal}."
    if seen.unwatched:
        missed = seen.unwatched[0]
        test = f" in {redact.excerpt(missed.caller.test)}" if missed.caller.test else ""
        return f"{problem}. A call{test} was not watched, because {CAUSES[missed.cause]}. {_NAME_IT}"
    if broken := next((each for each in seen.outcomes.values() if each.status != "pass" and each.detail), None):
        return f"{problem}. {redact.excerpt(broken.eval_id)}: {(broken.detail or '').rstrip('.')}. {_NAME_IT}"
    return (
        f"{problem}. The tests may replace the model with a fake. Outside Python and Node, export OPENAI_BASE_URL, "
        f"ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL with the provider's address. {_NAME_IT}"
    )
