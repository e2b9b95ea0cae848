"""Give a project that names no prompt the prompts that its suite sends, and say what was left out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from causeval import redact
from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.prompt import SEPARATOR, PromptFile, PromptTexts
from causeval.model.report import SentText
from causeval.model.runner import Runner
from causeval.pipeline.no_model_calls import check_first_pass
from causeval.pipeline.project import Project
from causeval.pipeline.running_server import check_for_running_server
from causeval.prompts.gathering import load_prompts
from causeval.prompts.loading import parse_prompt, reader_for
from causeval.prompts.sent.configured_roles import without_other_roles
from causeval.prompts.sent.finding import SentPrompts
from causeval.prompts.sent.in_flight import NumberedPrompt, numbered_prompts, with_mutant
from causeval.prompts.sent.other_callers import OtherCallers
from causeval.providers.apis.base import ModelRequest
from causeval.relay.calls import CAUSES, Caller
from causeval.suites.watching.activity import FirstPass
from causeval.text import first_few

_MOST_LISTED = 12
_CHECK_THE_SUITE = (
    "Check that the suite has its arguments and keys. It runs without the files that git ignores, so if an earlier "
    'step writes what it checks, run both, as in --command "make answers && make evals".'
)


def with_sent_prompts(project: Project, runner: Runner, picked: Sequence[int]) -> Project:
    """Take the project's prompts from the suite's requests. `picked` holds the numbers given with --sent.

    This runs the suite once, unless listing its tests has already done so.
    """
    watcher = project.watcher
    assert watcher
    if not watcher.has_tried_first_pass:
        try:
            runner.take_first_pass([case.id for case in runner.evals])
        except Fault as fault:
            raise UsageError(f"The suite must run once to show its prompts, but {fault.message.rstrip('.')}.") from None
    check_for_running_server(project)
    if watcher.sent is None:
        files, notices = _scanned(project, watcher.first_pass or FirstPass(), picked)
    elif picked:
        files, notices = _picked(numbered_prompts(watcher.sent), picked)
        rewrite = partial(_rewritten, watcher.sent.other_callers, files)
        watcher.rewrite_for = partial(partial, rewrite)
    else:
        files, notices = _traced(watcher.sent)
        notices += _about_processes(watcher.first_pass or FirstPass())
    return _with_files(project, runner, files, notices)


def with_variables(project: Project, runner: Runner) -> Project:
    """Add the prompts that a promptfoo template takes from its variables, such as `file://system.txt`."""
    sent = project.watcher.sent if project.watcher else None
    return with_more_prompts(project, runner, sent.files, list(_about_roles(sent, project.files))) if sent else project


def with_more_prompts(project: Project, runner: Runner, more: Sequence[PromptFile], notices: list[Notice]) -> Project:
    files = {file.path: file for file in project.files}
    for found in more:
        named = files.setdefault(found.path, found)
        selectors = [passage.selector for passage in (*named.passages, *found.passages)]
        if named is not found and all(selectors) and reader_for(found.name).is_readable:
            files[found.path] = parse_prompt(SEPARATOR.join([found.path, *dict.fromkeys(selectors)]), named.text)
    if [file.name for file in files.values()] == [file.name for file in project.files]:
        return replace(project, warnings=[*project.warnings, *notices]) if notices else project
    return _with_files(project, runner, list(files.values()), notices)


def _with_files(project: Project, runner: Runner, files: list[PromptFile], notices: list[Notice]) -> Project:
    for file in files:
        redact.remember_key_lines(file.text)
    project = replace(project, files=files, has_found_prompts=True, warnings=[*project.warnings, *notices])
    runner.take_sent_prompts(project.texts)
    return project


def sent_texts(project: Project) -> list[SentText]:
    sent = project.watcher.sent if project.watcher else None
    return sent.listing(() if project.has_found_prompts else project.files) if sent else []


def _traced(sent: SentPrompts) -> tuple[list[PromptFile], list[Notice]]:
    notices = [*_about_roles(sent), *_about_text_in_no_file(sent), *_about_copies(sent)]
    if not sent.files:
        others = [f"{text.name} ({text.role})" for text in sent.listing()]
        seen = "Check that it runs with your prompt, which may take an option. "
        if others:
            seen = f"It sent {first_few(others)}. If one is the application's, say so under `roles`. "
        advice = " ".join(notice.message for notice in notices) or f"{seen}Or name the prompt's file."
        raise UsageError(f"The suite sent no instructions that are sure to be the application's. {advice}")
    return sent.files, notices


def _about_roles(sent: SentPrompts, named: Sequence[PromptFile] = ()) -> Iterator[Notice]:
    listing = sent.listing(named)
    doubtful = [text for text in listing if text.role == "unclear"]
    documents = [
        text for text in listing if text.role == "document" and text.instructs and not sent.is_configured(text)
    ]
    for code, texts, what in (
        ("role-unclear", doubtful, "It is unclear whose these sent texts are, so they earn no coverage"),
        ("documents-instruct", documents, "These were taken for retrieved documents, though they give instructions"),
    ):
        if texts:
            line = ", ".join(f"{json.dumps(text.name, ensure_ascii=False)}: application" for text in texts[:3])
            places = first_few(f"{text.file}:{text.line}" for text in texts)
            advice = (
                f"If they are your application's prompts, add `roles: {{{line}}}` to causeval.yaml. "
                "If not, write grader, simulator or document there."
            )
            yield Notice(code=code, message=f"{what}: {places}. {advice}")
    if sent.unused_roles:
        message = f"These keys of `roles` name no text that the suite sent: {first_few(sorted(sent.unused_roles))}."
        yield Notice(code="role-unused", message=f"{message} The report's sentTexts has the names.")


def _about_copies(sent: SentPrompts) -> Iterator[Notice]:
    for copy, original in sent.originals():
        message = (
            f"The tests send their own copy of the prompt, from {copy}. These verdicts hold for that copy: no test "
            f"would notice a rule that is lost from {original}. Have the tests load {original}, and verify again."
        )
        yield Notice(code="prompt-copied", message=message)


def _about_processes(seen: FirstPass) -> Iterator[Notice]:
    if programs := sorted({use.name for use in seen.uses if use.caller.test and use.hides_work and not use.is_hooked}):
        message = (
            f"Tests started {first_few(programs)}. If that calls a model, its prompt may be missing from this report. "
            "To verify such a prompt, name its file."
        )
        yield Notice(code="process-not-watched", message=message)


def _about_text_in_no_file(sent: SentPrompts) -> Iterator[Notice]:
    prompts = numbered_prompts(sent)
    if any(prompt.role == "application" and prompt.is_mostly_in_no_file for prompt in prompts):
        message = (
            "Instructions that stand in no file of the project were left alone, since they cannot be deleted. "
            f"--sent N verifies one prompt by rewriting its requests. {_listed(prompts)}"
        )
        yield Notice(code="sent-prompts-left-alone", message=message)


def _picked(prompts: Sequence[NumberedPrompt], picked: Sequence[int]) -> tuple[list[PromptFile], list[Notice]]:
    files = []
    for number in sorted(set(picked)):
        if not 0 < number <= len(prompts):
            raise UsageError(f"--sent {number}: the suite sent no prompt with that number. {_listed(prompts)}")
        prompt = prompts[number - 1]
        if prompt.role != "application":
            problem = f"--sent {number} is not known to be the application's prompt, so it is never mutated."
            raise UsageError(f"{problem} `roles` in the config can settle that. {_listed(prompts)}")
        if not prompt.constant:
            raise UsageError(f"--sent {number}: no sentence of that prompt was the same in every call.")
        files.append(prompt.as_file(number))
    message = (
        "With --sent, each rule was removed from the requests on their way to the model, and from no file. Deleting it "
        "at its source can give another result, as when a judge or a cache also reads that source. "
        "If the prompt is in a file, leave out --sent."
    )
    return files, [Notice(code="mutated-in-flight", message=message)]


def _rewritten(
    others: OtherCallers, files: Sequence[PromptFile], texts: PromptTexts, request: ModelRequest, _: Caller
) -> ModelRequest:
    return request if others.made(request) else with_mutant(request, files, texts)


def _listed(prompts: Sequence[NumberedPrompt]) -> str:
    entries = []
    for number, prompt in enumerate(prompts, start=1):
        opening = redact.excerpt(redact.redact((prompt.constant or prompt.versions[0])[0].template), 60)
        where = f"in {first_few(prompt.files)}" if prompt.files else "in no file of the project"
        entries.append(f'{number}. "{opening}" ({prompt.role}, {where})')
    return f"The suite sent: {first_few(entries, _MOST_LISTED, '; ')}."


def _scanned(project: Project, seen: FirstPass, picked: Sequence[int]) -> tuple[list[PromptFile], list[Notice]]:
    """Search the source for prompts, since no model call was seen. A cache may have answered, and miss on a mutant."""
    problem = "No prompt is named, and no model call of the suite could be seen"
    if refusal := project.budget.refusal:
        raise UsageError(f"{problem}: {refusal}.")
    cause = _why_no_call(seen)
    has_a_pass = any(outcome.status == "pass" for outcome in seen.outcomes.values())
    try:
        found = load_prompts([project.loaded.root], project.loaded.root) if has_a_pass and not picked else []
    except UsageError:
        found = []
    check_first_pass(project, seen, found)
    if not (files := without_other_roles(found, project.config.roles)):
        if seen.outcomes and not (has_a_pass or seen.unwatched):
            raise UsageError(f"No test passed, and no model call was seen. {cause} {_CHECK_THE_SUITE}")
        raise UsageError(f"{problem}. {cause} To go on, name the prompt's file.")
    message = (
        f"{problem}, so the prompts are those that `causeval scan` finds. A grader's may be among them: "
        f"`roles` in the config leaves it out. {cause}"
    )
    return files, [Notice(code="prompts-from-scan", message=message)]


def _why_no_call(seen: FirstPass) -> str:
    if seen.unwatched:
        missed = seen.unwatched[0]
        test = f" in {redact.excerpt(missed.caller.test)}" if missed.caller.test else ""
        return f"A call{test} was not watched, because {CAUSES[missed.cause]}."
    failures = (
        outcome for outcome in seen.outcomes.values() if outcome.fault != "test-skipped" and outcome.status != "pass"
    )
    if broken := next(failures, None):
        return f"{redact.excerpt(broken.eval_id)}: {(broken.detail or '').rstrip('.')}."
    return (
        "The tests may use a cache of answers, or a fake in place of the model. Outside Python and Node, export "
        "OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL with the provider's address."
    )
