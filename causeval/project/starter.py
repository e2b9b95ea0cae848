"""Copy the bundled example into a user's folder, or write a config for the prompts that it already has."""

import os
from collections.abc import Sequence
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import read_text, shown, write_text
from causeval.project.config import CONFIG_NAMES
from causeval.project.yaml_output import dump_yaml

CONFIG = "causeval.yaml"
_PROMPT_FILES = (CONFIG, "prompts/system.md", "recordings.json")
_EVAL_FILES = ("evals/support.yaml",)
_DEMO_FILES = (CONFIG, "assistant.py", "conftest.py", "pytest.ini", "recordings.json", "tests/test_assistant.py")
_OWN_CONFIG = """\
# A file stands for every prompt in it, and FILE::NAME for one. `causeval scan` lists the names.
{prompts}
thresholds:
  # A link that was guessed from shared words does not protect a high-risk rule.
  trustGuessedLinks: false
"""


def example_folder(name: str = "support-agent") -> Path:
    """The folder of an example. It is inside the package when installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" / name if (package / "bundled").is_dir() else package.parent / "examples" / name


def init(folder: Path, prompt_only: bool = False) -> list[Path]:
    names = _PROMPT_FILES if prompt_only else _PROMPT_FILES + _EVAL_FILES
    _refuse_to_overwrite(folder, names + CONFIG_NAMES)
    for name in names:
        write_text(folder / name, read_text(example_folder() / name))
    return [folder / name for name in names]


def write_config(folder: Path, prompts: Sequence[Path]) -> Path:
    """Write a config for a project that has prompts of its own."""
    _refuse_to_overwrite(folder, CONFIG_NAMES)
    names = [Path(os.path.relpath(path, folder)).as_posix() for path in prompts]
    write_text(folder / CONFIG, _OWN_CONFIG.format(prompts=dump_yaml({"prompt": names})))
    return folder / CONFIG


def _refuse_to_overwrite(folder: Path, names: Sequence[str]) -> None:
    if taken := [shown(folder / name) for name in dict.fromkeys(names) if (folder / name).exists()]:
        raise UsageError(f"Already there: {', '.join(taken)}. Nothing is overwritten; choose another --dir.")


def ensure_demo(folder: Path) -> Path:
    """Copy the demo into `folder`, and return its config. An earlier copy is kept, with the user's edits."""
    if not all((folder / name).exists() for name in _DEMO_FILES):
        _refuse_to_overwrite(folder, _DEMO_FILES + CONFIG_NAMES)
        for name in _DEMO_FILES:
            write_text(folder / name, read_text(example_folder("bike-shop") / name))
    return folder / CONFIG
