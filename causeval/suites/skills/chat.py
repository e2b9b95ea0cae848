"""Attempt a skill's case with one chat call, in which the skill is the system message."""

from dataclasses import dataclass
from html import escape
from typing import Protocol

from causeval.checks.conduct import cut_off
from causeval.errors import Fault
from causeval.files import BOM
from causeval.model.prompt import PromptTexts
from causeval.providers.base import Meter, Request
from causeval.providers.client import Client
from causeval.suites.skills.input_files import InputFile
from causeval.suites.skills.skill import SkillCase

_WITH_SKILL = "Follow this skill when you answer. You have no tools here, so put all of your work in your answer."
_WITHOUT_SKILL = "You have no tools here, so put all of your work in your answer."
MOST_CHARACTERS_OF_A_FILE = 64_000


@dataclass(frozen=True)
class CaseAttempt:
    """What came of one attempt at a case."""

    text: str
    files: dict[str, str] | None = None
    """The text of each file that an agent wrote. None for a chat model, which can write none."""
    unfinished: Fault | None = None

    @property
    def transcript(self) -> str:
        written = (f"[file written] {name}\n{text}" for name, text in (self.files or {}).items())
        return "\n\n".join([self.text, *written])


class Worker(Protocol):
    """What attempts a case: a chat model, or an agent."""

    identity: str

    def attempt(self, prompts: PromptTexts, case: SkillCase, repetition: int, meter: Meter) -> CaseAttempt:
        """With no SKILL.md in `prompts`, the attempt is made without the skill. Raises Fault if it breaks."""

    def stop(self) -> None: ...

    def close(self) -> None: ...


class ChatWorker:
    def __init__(self, model: Client) -> None:
        self.identity = model.identity
        self._model = model

    def attempt(self, prompts: PromptTexts, case: SkillCase, repetition: int, meter: Meter) -> CaseAttempt:
        system, user = system_message(prompts, case), user_message(prompts, case)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        reply = self._model.complete(Request(messages, repetition=repetition), meter)
        return CaseAttempt(reply.text, unfinished=cut_off() if reply.truncated else None)

    def stop(self) -> None:
        self._model.stop()

    def close(self) -> None:
        return


def has_skill(prompts: PromptTexts, case: SkillCase) -> bool:
    return case.skill.prompt_name(case.skill.main) in prompts


def system_message(prompts: PromptTexts, case: SkillCase) -> str:
    if not has_skill(prompts, case):
        return _WITHOUT_SKILL
    skill = case.skill
    # The skill is not wrapped in a tag, because a small model would copy that tag into its answer.
    parts = [_WITH_SKILL, prompts[skill.prompt_name(skill.main)].removeprefix(BOM).strip()]
    for reference in skill.references:
        if reference.path and reference.text is not None:
            parts.append(
                _tagged("reference", reference.name, prompts.get(skill.prompt_name(reference.path), reference.text))
            )
    return "\n\n".join(parts)


def user_message(prompts: PromptTexts, case: SkillCase) -> str:
    given = (_as_given(prompts, case, file) for file in case.files)
    return "\n\n".join([*filter(None, given), case.prompt])


def _as_given(prompts: PromptTexts, case: SkillCase, file: InputFile) -> str | None:
    text = file.text
    if own := case.skill.as_own_file(file.path):
        # Give the mutated text, since the file on disk would show the model a removed rule.
        if not has_skill(prompts, case):
            return None
        text = prompts.get(case.skill.prompt_name(own), text)
    elif text is not None and len(text) > MOST_CHARACTERS_OF_A_FILE:
        text = f"{text[:MOST_CHARACTERS_OF_A_FILE]}\n[The rest is left out.]"
    return _tagged("file", file.name, "[This file is not available.]" if text is None else text)


def _tagged(tag: str, name: str, text: str) -> str:
    return f'<{tag} path="{escape(name)}">\n{text.removeprefix(BOM).strip()}\n</{tag}>'
