"""One artifact for each shard, and finding their reports again."""

import os
import re
from pathlib import Path

from workflow import given

from causeval.errors import UsageError
from causeval.project.globs import files_matching


def artifact_name() -> str:
    """action.yml downloads by the same pattern."""
    return f"{given('NAME')}-shard-{'-of-'.join(re.findall('[0-9]+', given('SHARD')))}"


def downloaded(name: str) -> list[Path]:
    return [] if given("REPORTS") else sorted(Path(os.environ["CAUSEVAL_DOWNLOADS"]).rglob(name))


def reports() -> list[str]:
    patterns = filter(None, map(str.strip, given("REPORTS").splitlines()))
    named = [path for pattern in patterns for path in files_matching(pattern, Path())]
    if not (found := named or downloaded("report.json")):
        raise UsageError(
            "The merge mode finds no report. Make this job need the shards' job and give both the same name, "
            "or check the input reports."
        )
    return [str(path.absolute()) for path in found]
