"""The `covers` marker and the `causeval_prompt` fixture. Neither is needed to verify a suite.

Every pytest run in the environment loads this, so it imports the rest of causeval only on demand.
"""

from __future__ import annotations

import os
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "covers(*rules): the prompt's rules that the test guards, as quotes or keys")


@pytest.fixture(scope="session")
def causeval_prompt(pytestconfig: pytest.Config) -> str:
    """The text of the prompt file under test. In a plain pytest run, the one that causeval.yaml names."""
    path = os.environ.get("CAUSEVAL_PROMPT_PATH") or _configured(pytestconfig)
    return Path(path).read_text(encoding="utf-8-sig")


def _configured(config: pytest.Config) -> Path:
    from causeval.project.config import CONFIG_NAMES, load_config

    for folder in (config.invocation_params.dir, config.rootpath, *config.rootpath.parents):
        if any((folder / name).is_file() for name in CONFIG_NAMES) and (names := load_config(folder).config.prompt):
            return folder / names[0].partition("::")[0]
    raise pytest.UsageError("causeval_prompt finds no prompt. Set `prompt` in causeval.yaml, or CAUSEVAL_PROMPT_PATH.")
