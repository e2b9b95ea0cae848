"""The hooks, which run in the user's own Python or Node. That Python may be older, so they import nothing of ours."""

import atexit
import json
import os
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from causeval.scratch import ScratchFolder

_HOOKS = Path(__file__).parent
_copies: list[Path] = []
_lock = threading.Lock()


def python_hooks() -> str:
    """The folder that goes first on a suite's PYTHONPATH. All runs share it, so that the hook is compiled once.

    It is a copy, because our own folder may be read-only, or lie inside the project under test.
    """
    with _lock:
        # The system may have emptied its temporary folder, and a run without the hook would have no fence.
        if not (_copies and (_copies[-1] / "sitecustomize.py").exists()):
            folder = ScratchFolder("causeval-hooks-")
            atexit.register(folder.remove)
            shutil.copy(_HOOKS / "sitecustomize.py", folder.path)
            shutil.copytree(_HOOKS / "causeval_hook", folder.path / "causeval_hook")
            _copies.append(folder.path)
        return str(_copies[-1])


def with_hooks(added: Mapping[str, str]) -> dict[str, str]:
    """The variables in `added`, plus those that make a child process load the hooks."""
    current = {**os.environ, **added}
    paths = [python_hooks(), *current.get("PYTHONPATH", "").split(os.pathsep)]
    node_hook = f"--require {json.dumps(str(_HOOKS / 'node_hook' / 'index.cjs'), ensure_ascii=False)}"
    return {
        **added,
        # A hook hands these to a child that is given an environment of its own.
        "CAUSEVAL_HOOKS": json.dumps({"PYTHONPATH": paths[0], "NODE_OPTIONS": node_hook}),
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(paths))),
        # Our hook is loaded first, so that a mock which is loaded in the same way intercepts calls before it does.
        "NODE_OPTIONS": f"{node_hook} {current.get('NODE_OPTIONS', '').removeprefix(node_hook).strip()}".strip(),
    }
