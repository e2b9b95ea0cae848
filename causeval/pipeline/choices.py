"""Split a command that says `all` for promptfoo's prompts or providers into one job for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from causeval.errors import UsageError
from causeval.pipeline.store import Store
from causeval.project.config import project_root
from causeval.project.options import Options
from causeval.redact import excerpt
from causeval.suites.promptfoo.config import EVERY_CHOICE, Choice, PromptfooConfig


def each_choice(options: Options) -> dict[str, Options]:
    """By title. Each has an output folder of its own, inside the usual one. Empty when the command is one job."""
    if not options.promptfoo or EVERY_CHOICE not in (options.promptfoo_prompt, options.promptfoo_provider):
        return {}
    config = PromptfooConfig(Path(options.promptfoo))
    prompts = _values("prompt", options.promptfoo_prompt, config.prompts)
    providers = _values("provider", options.promptfoo_provider, config.providers)
    folder, jobs = Store.at(options.out, project_root(options.config_path)).folder, {}
    for prompt, provider in product(prompts, providers):
        name = "-".join(filter(None, (prompt[1], provider[1])))
        title = ", ".join(filter(None, (prompt[2], provider[2])))
        jobs[title] = replace(options, promptfoo_prompt=prompt[0], promptfoo_provider=provider[0], out=folder / name)
    if len(jobs) > 1 and (options.lock or options.baseline or options.shard or options.prompt):
        raise UsageError(
            "A named prompt, --lock, --baseline and --shard are for one prompt and provider, not for `all`."
        )
    return jobs if any(jobs) else {}


def _values(kind: str, given: str | None, choices: Sequence[Choice]) -> list[tuple[str | None, str, str]]:
    """The flag's value, the folder's name and the title for each job. A choice that is named "all" is just that one."""
    if given != EVERY_CHOICE or not choices or any(given in each.names for each in choices):
        return [(given, "", "")]
    return [
        (str(number), f"{kind}-{number}", f"{kind} {number} ({excerpt(each.names[0], 60)})")
        for number, each in enumerate(choices, start=1)
    ]
