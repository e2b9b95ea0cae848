"""Open the two sides of `compare`, and make their first passes."""

import logging
from contextlib import ExitStack
from dataclasses import replace

from causeval.changes.base_settings import settings_from
from causeval.errors import UsageError
from causeval.model.budget import Budget
from causeval.pipeline.store import Store
from causeval.pipeline.versions.checkout import checked_out, setting
from causeval.pipeline.versions.sides import Side
from causeval.pipeline.versions.user import User
from causeval.project.config import LoadedConfig, load_config
from causeval.project.options import Options, as_list
from causeval.providers.roles import ModelFlags, choose_model
from causeval.suites.adapters import runner_flag
from causeval.verifier.versions.screening import USUAL_RUNS

log = logging.getLogger("causeval")


def open_sides(ref: str | None, options: Options, store: Store, user: User, stack: ExitStack) -> tuple[Side, Side]:
    variables = dict(map(_variable, as_list(options.set)))
    if not (ref or variables or options.new_model):
        raise UsageError("Name a git ref to compare with, as in `causeval compare main`, or add --set or --new-model.")
    if options.new_model and (flag := runner_flag(options)):
        raise UsageError(f"With {flag} your own code picks the model. In place of --new-model, use --set NAME=VALUE.")
    if options.runs is not None and options.runs < 1:
        raise UsageError("--runs takes a number above 0.")
    with setting(variables):
        loaded = _present_config(options)
    checkout = stack.enter_context(checked_out(loaded.root, ref, loaded.config.suite.also_copy)) if ref else None
    stack.enter_context(store.claimed())

    # Each side keeps its journal in a folder of its own.
    budget, folder = Budget(options.max_calls, options.max_usd), store.folder / "compare"
    new = replace(options, runs=None, out=folder / "after", model=options.new_model or options.model)
    after = Side(new, budget, user, stack, variables=variables, loaded=loaded)
    before = Side(replace(options, runs=None, out=folder / "before"), budget, user, stack, checkout)
    if variables:
        after.label += f" with {', '.join(variables)}"

    def show_progress(*_: int) -> None:
        if user.progress:
            done = before.scheduler.executions + after.scheduler.executions
            user.progress(done, (1 + (options.runs or USUAL_RUNS)) * len(after.lab.eval_ids))

    for side in (before, after):
        if before.label != after.label:
            log.info("%s: %s", "Before" if side is before else "After", side.label)
        side.take_first_pass()
    for side, other in ((before, after), (after, before)):
        side.add_unsent_prompts(other)
        side.start(store, show_progress)
    return before, after


def _variable(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not (equals and name.isidentifier()):
        # The value stays out of the message, as it may be a key.
        raise UsageError("--set takes NAME=VALUE, as in --set OPENAI_MODEL=gpt-5-mini.")
    return name, value


def _present_config(options: Options) -> LoadedConfig:
    if options.settings_from:
        # Here the branch's own model is what is being compared, so the base's cannot stand in for a refused one.
        branch = settings_from(options.config_path, options.settings_from)
        if branch.refused_models:
            message = (
                f"This branch names a model's address or key that {options.settings_from} does not. It was not used."
            )
            raise UsageError(message, code="no-setting")
        loaded = branch.own
    else:
        loaded = load_config(options.config_path)
    if not options.new_model or loaded.config.judge:
        return loaded
    # The model under test is the judge by default, and both sides must have the same judge.
    old = choose_model(loaded.model("provider"), ModelFlags(options.provider, options.model, options.base_url))
    judge = old and old.with_settings(max_tokens=None).require_settings()
    return replace(loaded, config=loaded.config.model_copy(update={"judge": judge}))
