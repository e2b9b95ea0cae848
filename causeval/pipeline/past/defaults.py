"""Which suite and which prompts `scan` and `diff` read when none is named, as in a pre-commit hook."""

import shlex
from dataclasses import replace
from typing import Any

from causeval.changes.export import exported
from causeval.model.lock import Lock
from causeval.pipeline.past.fingerprints import loadable
from causeval.pipeline.past.lock_setup import READ_FROM_SOURCE
from causeval.project.config import LoadedConfig, load_config, no_config
from causeval.project.evals import find_eval_files, without_strays
from causeval.project.lock_file import LOCK_NAME, open_lock
from causeval.project.options import Options
from causeval.prompts.gathering import Gatherer
from causeval.suites.adapters import runner_flag, tool_of
from causeval.suites.detecting.suites import find_suites

_LISTED_BY_THE_LOCK = ("command", "junit-command", "evalite")


def with_defaults(options: Options) -> Options:
    """Fill in the suite and the prompts from the lock. A gate needs both, so without a lock they are searched for."""
    options = with_default_suite(options, options.settings_from)
    loaded = load_config(options.config_path, trusted=no_config())
    if options.prompt or loaded.config.prompt or tool_of(options) not in READ_FROM_SOURCE:
        return options
    lock = _lock(options, loaded, options.settings_from)
    prompts = [loaded.root / file.name for file in loadable(list(lock.prompts), loaded.root)] if lock else []
    # The search finds a prompt that is newer than the lock.
    if options.fail_on == "threshold" and any(Gatherer(loaded.root, searches_agent_files=False).search(loaded.root)):
        prompts.append(loaded.root)
    return replace(options, prompt=prompts or None)


def with_default_suite(options: Options, base: str | None, is_diff: bool = False) -> Options:
    """Fill in the suite if none is named. `diff` suggests no next command, so it can do without the suite's command."""
    loaded = load_config(options.config_path, trusted=no_config())
    if options.evals or runner_flag(options) or tool_of(options) or "evals" in loaded.config.model_fields_set:
        return options
    lock = _lock(options, loaded, base)
    if is_diff and lock and lock.setup.suite in _LISTED_BY_THE_LOCK:
        # The lock never holds a command, which may have a key in it. It lists the tests, and that is enough here.
        return replace(options, command=LOCK_NAME)
    return replace(options, **_suite(options, loaded, lock))


def _lock(options: Options, loaded: LoadedConfig, base: str | None) -> Lock | None:
    """The lock to read. The base's lock comes first, or a branch could narrow the suite and so hide what it lost."""
    if options.lock is False:
        return None
    if base is None:
        return open_lock(loaded.root / LOCK_NAME).content
    with exported(options.config_path, base) as export:
        return next(iter(export.lock().all), None)


def _suite(options: Options, loaded: LoadedConfig, lock: Lock | None) -> dict[str, Any]:
    if lock and lock.setup.suite in READ_FROM_SOURCE and lock.setup.argument is not None:
        return {lock.setup.suite: lock.setup.argument}
    has_eval_files = without_strays(find_eval_files(loaded.config.evals, loaded.root))[0]
    # A suite's arguments start from the project's folder, and those that are found start from the current one.
    if options.fail_on != "threshold" or has_eval_files or not loaded.root.samefile("."):
        return {}
    flags = (shlex.split(suite.flags) for suite in find_suites(loaded.root))
    return next(({flag[2:]: value} for flag, value in flags if flag[2:] in READ_FROM_SOURCE), {})
