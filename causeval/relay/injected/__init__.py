"""The hooks, which run in the user's own Python or Node. That Python may be older, so they import nothing of ours."""

from pathlib import Path

HOOKS = Path(__file__).parent
