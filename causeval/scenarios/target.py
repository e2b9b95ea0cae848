"""A temporary checkout of another commit, beside the user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.redact import excerpt
from causeval.scenarios.results import ScenarioTarget

_GIT_SECONDS = 600


@contextmanager
def checked_out(ref: str, folder: Path) -> Iterator[tuple[ScenarioTarget, Path]]:
    if (outside := _git(folder, "rev-parse", "--git-dir")).exit_code:
        raise UsageError(f"--target-ref needs a git repository. {excerpt(outside.stderr)}")
    commit = _commit(folder, ref) or _fetched(folder, ref)
    with TemporaryDirectory(prefix="causeval-", ignore_cleanup_errors=True) as scratch:
        tree = Path(scratch).resolve() / "target"
        try:
            if (added := _git(folder, "worktree", "add", "--quiet", "--detach", str(tree), commit)).exit_code:
                raise UsageError(f"--target-ref: git cannot check out {ref}. {excerpt(added.stderr)}")
            yield ScenarioTarget(ref=ref, commit=commit), tree
        finally:
            _git(folder, "worktree", "remove", "--force", "--force", str(tree))


def _commit(folder: Path, ref: str) -> str:
    return _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").stdout.strip()


def _fetched(folder: Path, ref: str) -> str:
    name, said = ref.removeprefix("origin/"), ""
    # As a refspec, "a:b" or "*" would write to the user's own branches.
    is_plain = not name.startswith(("-", "+")) and not _git(folder, "check-ref-format", f"refs/heads/{name}").exit_code
    if is_plain and not _git(folder, "remote", "get-url", "origin").exit_code:
        fetch = _git(folder, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin", name)
        if not fetch.exit_code and (commit := _commit(folder, "FETCH_HEAD")):
            return commit
        said = f" Fetching it from origin failed: {excerpt(fetch.stderr)}"
    raise UsageError(f'--target-ref: git knows no commit "{ref}" here. Check the name.{said}')


def _git(folder: Path, *words: str) -> process.Finished:
    try:
        return process.run(
            ["git", *words], cwd=folder, env={"GIT_TERMINAL_PROMPT": "0"}, stdin="", timeout=_GIT_SECONDS
        )
    except Fault as fault:
        raise UsageError(f"--target-ref needs `git {words[0]}`, and {fault}.") from None
