"""The `covers` marker, the `causeval_prompt` fixture and the `causeval_evals` setting. None is needed to verify.

Every pytest run in the environment loads this, so it imports the rest of causeval only on demand.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

_EVAL_FILES = pytest.StashKey["list[Path]"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("causeval_evals", "causeval's eval files to run as tests. They call a model.", type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_EVAL_FILES] = _eval_files(config)
    # With no path given, pytest looks only under `testpaths`, so the eval files elsewhere are added.
    if getattr(config, "args_source", None) and config.args_source.name != "ARGS":
        searched = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
        config.args += [str(file) for file in config.stash[_EVAL_FILES] if not set(searched) & set(file.parents)]
    config.addinivalue_line("markers", "covers(*rules): the prompt's rules that the test guards, as quotes or keys")


def _eval_files(config: pytest.Config) -> list[Path]:
    patterns = config.getini("causeval_evals")
    # In a verification, causeval runs these evals itself.
    if not patterns or "CAUSEVAL_COPY" in os.environ:
        return []
    from causeval.project.evals import find_eval_files

    folder = config.inipath.parent if config.inipath else config.rootpath
    if not (files := [file.resolve() for file in find_eval_files(patterns, folder)]):
        config.issue_config_time_warning(pytest.PytestConfigWarning("causeval_evals matches no file."), 2)
    return files


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    files = parent.config.stash[_EVAL_FILES]
    return EvalFileCollector.from_parent(parent, path=file_path) if files and file_path.resolve() in files else None


class EvalFileCollector(pytest.File):
    def collect(self) -> list[pytest.Item]:
        from causeval.project.evals import load_suite

        return [EvalItem.from_parent(self, name=case.id, case=case) for case in load_suite([self.path]).evals]


class EvalItem(pytest.Item):
    def __init__(self, *, case: Any, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._case = case
        self._failure: str | None = None

    def setup(self) -> None:
        """The model is asked here, so that pytest reports an outage as an error and not as a failure."""
        from causeval.errors import CausevalError
        from causeval.pipeline.guard import failure_of

        try:
            self._failure = failure_of(self._case, self.path, self.config.rootpath)
        except CausevalError as error:
            raise pytest.fail.Exception(f"The eval could not be run: {error}", pytrace=False) from None

    def runtest(self) -> None:
        if self._failure:
            pytest.fail(self._failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


@pytest.fixture(scope="session")
def causeval_prompt(pytestconfig: pytest.Config) -> str:
    """The text of the prompt file under test. In a plain pytest run, the one that causeval.yaml names."""
    path = os.environ.get("CAUSEVAL_PROMPT_PATH") or _prompt_in_config(pytestconfig)
    return Path(path).read_text(encoding="utf-8-sig")


def _prompt_in_config(config: pytest.Config) -> Path:
    from causeval.project.config import CONFIG_NAMES, load_config

    for folder in (config.invocation_params.dir, config.rootpath, *config.rootpath.parents):
        if any((folder / name).is_file() for name in CONFIG_NAMES) and (names := load_config(folder).config.prompt):
            return folder / names[0].partition("::")[0]
    raise pytest.UsageError("causeval_prompt finds no prompt. Set `prompt` in causeval.yaml, or CAUSEVAL_PROMPT_PATH.")
