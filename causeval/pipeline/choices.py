"""Split a command on a promptfoo config with several prompts or providers into one job for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from causeval.errors import UsageError
from causeval.pipeline.store import Store
from causeval.project.config import project_root
from causeval.project.options import Options
from causeval.redact import excerpt
from causeval.suites.promptfoo.config import EVERY_CHOICE, PromptfooConfig, PromptOrProvider


def each_choice(options: Options, runs_tests: bool) -> dict[str, Options]:
    """The options of each job, by its title. The result is empty when the command is a single job.

    Each job gets its own output folder inside the usual one. A command that runs the tests takes all prompts and
    providers, unless a flag picks one.
    """
    config = PromptfooConfig(Path(options.promptfoo or ""))
    prompt, provider = options.promptfoo_prompt, options.promptfoo_provider
    if runs_tests:
        prompt = prompt or (EVERY_CHOICE if len(config.prompts) > 1 and not options.prompt else None)
        provider = provider or (EVERY_CHOICE if len(config.providers) > 1 else None)
    prompts, providers = _values("prompt", prompt, config.prompts), _values("provider", provider, config.providers)
    folder, jobs = Store.at(options.out, project_root(options.config_path)).folder, {}
    for pair in product(prompts, providers):
        (prompt, provider), names, titles = zip(*pair, strict=True)
        out = folder / "-".join(filter(None, names))
        jobs[", ".join(filter(None, titles))] = replace(
            options, promptfoo_prompt=prompt, promptfoo_provider=provider, out=out
        )
    if len(jobs) > 1 and (options.lock or options.baseline or options.shard or (options.prompt and len(prompts) > 1)):
        raise UsageError(
            "A named prompt, --lock, --baseline and --shard are for one prompt and provider, not for `all`. "
            f"Choose with --promptfoo-prompt and --promptfoo-provider: {'; '.join(jobs)}."
        )
    return jobs if any(jobs) else {}


def _values(kind: str, given: str | None, choices: Sequence[PromptOrProvider]) -> list[tuple[str | None, str, str]]:
    """The flag's value, the folder's name and the title for each job. A choice that is named "all" is just that one."""
    if given != EVERY_CHOICE or not choices or any(given in choice.names for choice in choices):
        return [(given, "", "")]
    return [
        (str(number), f"{kind}-{number}", f"{kind} {number} ({excerpt(choice.names[0], 60)})")
        for number, choice in enumerate(choices, start=1)
    ]
