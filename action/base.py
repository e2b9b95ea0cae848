"""Find the commit to compare with, and fetch it: actions/checkout clones one commit deep."""

import os
import re
import subprocess

from workflow import event, given


def trust_the_checkout() -> None:
    """In a container the checkout belongs to another user, and git refuses to read such a repository."""
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        setting = {f"GIT_CONFIG_KEY_{count}": "safe.directory", f"GIT_CONFIG_VALUE_{count}": workspace}
        os.environ.update(setting, GIT_CONFIG_COUNT=str(count + 1))


def checked_out_commit() -> str | None:
    return _git("rev-parse", "HEAD")


def missing_head() -> str | None:
    """The pull request's commit, if the checkout lacks it. On pull_request_target, actions/checkout gives the base."""
    head = event("pull_request", "head", "sha")
    if not head or head == checked_out_commit() or head in _parents():
        return None
    # An earlier step may have added commits of its own.
    return None if _git("merge-base", "--is-ancestor", "--end-of-options", head, "HEAD") is not None else _fetched(head)


def base_ref() -> str:
    if chosen := given("BASE"):
        return chosen
    parents = _parents()
    if base := event("pull_request", "base", "sha"):
        if parents[1:] == [event("pull_request", "head", "sha")]:
            # GitHub's trial merge. The event's base can be older than the commit that it merged into.
            return _fetched(parents[0])
        head = missing_head() or checked_out_commit() or "HEAD"
        if _is_shallow():
            _git("fetch", "--quiet", "--no-tags", "--unshallow", "origin", base, head)
        return _git("merge-base", _fetched(base), head) or str(base)
    before = event("merge_group", "base_sha") or event("before")
    # A new branch starts from all zeros, and a forced push from a commit that may be gone.
    if before and before.strip("0") and _has(_fetched(before)):
        return str(before)
    return _fetched(parents[0]) if parents else "HEAD"


def _parents() -> list[str]:
    """A shallow clone hides a commit's parents from rev-parse, but not from cat-file."""
    return re.findall(r"^parent (\w+)$", (_git("cat-file", "commit", "HEAD") or "").partition("\n\n")[0], re.M)


def _fetched(sha: str) -> str:
    """If this fails, causeval says what to fetch."""
    if not _has(sha):
        _git("fetch", "--quiet", "--no-tags", *["--depth=1"] * _is_shallow(), "--end-of-options", "origin", sha)
    return sha


def _has(sha: str) -> bool:
    return _git("cat-file", "-e", "--end-of-options", f"{sha}^{{commit}}") is not None


def _is_shallow() -> bool:
    return _git("rev-parse", "--is-shallow-repository") == "true"


def _git(*words: str) -> str | None:
    try:
        done = subprocess.run(["git", *words], capture_output=True, text=True, errors="replace", check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout.strip()
