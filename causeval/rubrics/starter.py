"""What `causeval rubric init` writes."""

import json
from pathlib import Path

from causeval.rubrics.builtin import BUILTIN
from causeval.rubrics.config import CONFIG_NAME

_FOLDER = Path(__file__).parent / "starter_project"
_RUBRICS = ("policy-compliance", "claim-support", "booking-claim", "grounded-values")


def starter_files() -> dict[str, str]:
    """The text of each file, by name. The rubrics are written out in full, so that users can edit them."""
    copied = {name: (_FOLDER / name).read_text("utf-8") for name in (CONFIG_NAME, "dataset.jsonl", "fixtures.json")}
    return copied | {"rubrics.json": json.dumps([BUILTIN[name] for name in _RUBRICS], indent=2) + "\n"}
