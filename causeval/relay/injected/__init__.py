"""The hooks, which run in the user's own Python or Node. That Python may be older, so they import nothing of ours."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

HOOKS = Path(__file__).parent


def with_hooks(added: Mapping[str, str], *folders: Path) -> dict[str, str]:
    """The variables that a child gets on top of ours, with those that load the hooks. `folders` hold Python's."""
    current = {**os.environ, **added}
    paths = [*map(str, folders), *current.get("PYTHONPATH", "").split(os.pathsep)]
    node_hook = f"--require {json.dumps(str(HOOKS / 'node_hook' / 'index.cjs'), ensure_ascii=False)}"
    return {
        **added,
        # A hook hands these to a child that is given an environment of its own.
        "CAUSEVAL_HOOKS": json.dumps({"PYTHONPATH": os.pathsep.join(map(str, folders)), "NODE_OPTIONS": node_hook}),
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(paths))),
        # Our hook is loaded first, so that a mock which is loaded in the same way intercepts calls before it does.
        "NODE_OPTIONS": f"{node_hook} {current.get('NODE_OPTIONS', '').removeprefix(node_hook).strip()}".strip(),
    }
