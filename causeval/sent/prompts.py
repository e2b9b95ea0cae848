"""From the calls of a suite's first pass to the prompts that are verified."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.prompt import PromptFile, plain_newlines
from causeval.redact import excerpt, redact
from causeval.relay.calls import Call
from causeval.sent.graders import graders_among, marks_of, opening_texts, system_text
from causeval.sent.grouping import SentPrompt, group, holds_instructions
from causeval.sent.rewriting import Rewriter
from causeval.sent.sources import Sources
from causeval.sent.stand_in import stand_in
from causeval.sent.tracing import Traced, trace

_MOST_LISTED = 12


@dataclass(frozen=True)
class SentPrompts:
    files: list[PromptFile]
    rewriter: Rewriter
    warnings: list[Notice]


def find_sent_prompts(calls: Sequence[Call], sources: Sources, picked: Sequence[int]) -> SentPrompts:
    """`picked` are the numbers of --sent. Without any, the team's own prompts and tool descriptions are taken."""
    tools = {
        (each.tool, plain_newlines(each.text)) for call in calls for each in call.request.of_kind("tool-description")
    }
    traced = trace(
        {text for call in calls for text in opening_texts(call.request)} | {text for _, text in tools}, sources
    )
    graders = list(graders_among(calls, traced))
    graded = set(map(id, graders))
    others = [call for call in calls if id(call) not in graded]
    prompts = _prompts_in(others, graders, traced)
    chosen = {number: _picked(prompts, number) for number in sorted(set(picked))} or {
        number: prompt for number, prompt in enumerate(prompts, start=1) if prompt.own and not prompt.is_graders
    }
    if not chosen:
        raise UsageError(_why_none(prompts))
    stand_ins = [
        stand_in(prompt, number, prompt.own | prompt.foreign if picked else prompt.own)
        for number, prompt in chosen.items()
    ]
    rewriter = Rewriter(stand_ins, marks_of(graders, others, traced))
    return SentPrompts([each.file for each in stand_ins], rewriter, [] if picked else _about_the_rest(prompts))


def _prompts_in(calls: Sequence[Call], graders: Sequence[Call], traced: dict[str, Traced]) -> list[SentPrompt]:
    """In the order of their numbers: the team's own, then others, then tools, then graders."""
    systems = {system_text(call.request) for call in calls}
    messages = {text for call in calls for text in opening_texts(call.request)} - systems
    prompts = group((traced[text] for text in systems if text in traced), "system")
    prompts += group((traced[text] for text in messages if holds_instructions(traced[text])), "user")
    prompts.sort(key=lambda each: (not each.own, each.home or ("", 0), each.opening))
    descriptions = defaultdict(set)
    for each in (text for call in calls for text in call.request.of_kind("tool-description")):
        descriptions[each.tool or ""].add(plain_newlines(each.text))
    for name, texts in sorted(descriptions.items()):
        versions = [traced[text] for text in sorted(texts) if traced[text].sentences]
        # A framework's own tools, such as one for the final answer, are not the team's to test.
        if versions and (tool := SentPrompt("tool-description", name, versions=versions)).own:
            prompts.append(tool)
    openings = {text for call in graders for text in opening_texts(call.request)[:1]}
    return prompts + group((traced[text] for text in openings), "system", is_graders=True)


def _picked(prompts: Sequence[SentPrompt], number: int) -> SentPrompt:
    if not 0 < number <= len(prompts):
        raise UsageError(f"--sent {number}: the suite sent no prompt with that number. {_listed(prompts)}")
    prompt = prompts[number - 1]
    if prompt.is_graders:
        raise UsageError(f"--sent {number} is a grader's prompt, which is never mutated. {_listed(prompts)}")
    if not prompt.own | prompt.foreign:
        raise UsageError(f"--sent {number}: no sentence of that prompt was the same in every call.")
    return prompt


def _why_none(prompts: Sequence[SentPrompt]) -> str:
    if any(not each.is_graders for each in prompts):
        return (
            "No prompt that the suite sent stands in the application's files, so any of them could be a grader's. "
            f"Pick yours with --sent N. {_listed(prompts)}"
        )
    return "The suite's model calls hold no system text, and no instructions from the project. Name the prompt's file."


def _about_the_rest(prompts: Sequence[SentPrompt]) -> list[Notice]:
    if not any(each.foreign and not each.tool and not each.is_graders for each in prompts):
        return []
    message = (
        "Text that is not in the application's files was left alone, since it could be a grader's or a framework's. "
        f"--sent N verifies one prompt with it. {_listed(prompts)}"
    )
    return [Notice(code="sent-prompts-left-alone", message=message)]


def _listed(prompts: Sequence[SentPrompt]) -> str:
    entries = [
        f'{number}. "{excerpt(redact(each.opening), 60)}" ({_whose(each)})'
        for number, each in enumerate(prompts, start=1)
    ]
    more = f"; and {len(entries) - _MOST_LISTED} more" if len(entries) > _MOST_LISTED else ""
    return f"The suite sent: {'; '.join(entries[:_MOST_LISTED])}{more}."


def _whose(prompt: SentPrompt) -> str:
    if prompt.is_graders:
        return "a grader's"
    if prompt.home is None:
        return "in no file of the project"
    return f"{'partly in' if prompt.own and prompt.foreign else 'in'} {prompt.home[0]}"
