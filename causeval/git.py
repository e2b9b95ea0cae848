"""Read a repository's history. Nothing here writes to the checkout, its index or its refs."""

import shlex
import tarfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from causeval.errors import UsageError
from causeval.files import shown

_UNCHECKED: dict[str, Any] = {"with_extended_output": True, "with_exceptions": False}


class Repository:
    def __init__(self, folder: Path) -> None:
        try:
            from git import Git
        except ImportError:
            raise UsageError("Comparing with a git ref needs git, which is not on PATH. Install it.") from None
        status, top, problem = Git(folder).rev_parse("--show-toplevel", **_UNCHECKED)
        if status:
            raise UsageError(f"{shown(folder)}: git finds no checkout here, so there is no ref to read. {problem}")
        self.top = Path(top).resolve()
        self.git = Git(self.top)

    def commit(self, ref: str) -> "Commit":
        """The commit that a ref names. `A...B` names the merge base of A and B."""
        left, dots, right = ref.partition("...")
        if not dots:
            return Commit(self, self._sha(ref), ref)
        sides = left or "HEAD", right or "HEAD"
        status, sha, _ = self.git.merge_base(*map(self._sha, sides), **_UNCHECKED)
        if status:
            fix = " This clone is shallow: run `git fetch --unshallow`." if self._is_shallow() else ""
            raise UsageError(f"{sides[0]} and {sides[1]} have no commit in common.{fix}")
        return Commit(self, sha, f"{sides[0]} (merge base)")

    def name_of(self, path: Path) -> str | None:
        """The path as git writes it; None if it is outside the repository."""
        absolute = path.absolute()
        # The path's last part is not resolved, since a link may have pointed elsewhere at another commit.
        real = absolute.resolve() if absolute.name == ".." else absolute.parent.resolve() / absolute.name
        return real.relative_to(self.top).as_posix() if real.is_relative_to(self.top) else None

    def _sha(self, ref: str) -> str:
        status, sha, _ = self.git.rev_parse(
            "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", **_UNCHECKED
        )
        if status:
            raise UsageError(f'git knows no commit "{ref}" here. {self._how_to_get(ref)}')
        return str(sha)

    def _how_to_get(self, ref: str) -> str:
        if not self._is_shallow():
            return "Check the name, or run `git fetch`."
        remotes = self.git.remote().split() or ["origin"]
        remote = next((name for name in remotes if ref.startswith(f"{name}/")), None)
        if ref.startswith("-") or any(mark in ref for mark in "~^@"):
            words = ["--unshallow"]
        elif remote:
            words = ["--depth=1", remote, f"{ref.removeprefix(f'{remote}/')}:refs/remotes/{ref}"]
        else:
            is_sha = len(ref) >= 40 and all(digit in "0123456789abcdef" for digit in ref)
            words = ["--depth=1", "origin" if "origin" in remotes else remotes[0], ref if is_sha else f"{ref}:{ref}"]
        return (
            f"This clone is shallow: run `{shlex.join(['git', 'fetch', *words])}`, "
            "or set `fetch-depth: 0` on actions/checkout."
        )

    def _is_shallow(self) -> bool:
        return bool(self.git.rev_parse("--is-shallow-repository") == "true")


def _inside_only(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.FilterError, RuntimeError):
        return None


@dataclass(frozen=True)
class Commit:
    repository: Repository
    sha: str
    label: str

    @property
    def is_checked_out(self) -> bool:
        """Whether the commit is HEAD or an ancestor of HEAD."""
        return not self.repository.git.merge_base("--is-ancestor", self.sha, "HEAD", **_UNCHECKED)[0]

    def extract(self, folder: Path) -> None:
        """Write every file of the commit into the folder. A link that leads out of it is left out.

        Unlike `git checkout`, it runs no filter such as Git LFS, so it is safe on a stranger's commit.
        """
        from git import Git, GitError

        with TemporaryDirectory(prefix="causeval-") as scratch:
            archive = Path(scratch, "commit.tar")
            # Projects often mark their tests export-ignore. With an empty work tree and index, git sees no such mark.
            places = {"GIT_DIR": self.repository.git.rev_parse("--absolute-git-dir"), "GIT_WORK_TREE": scratch}
            places["GIT_INDEX_FILE"] = str(Path(scratch, "index"))
            try:
                Git(scratch).archive(self.sha, output=archive, format="tar", worktree_attributes=True, env=places)
                with tarfile.open(archive) as files:
                    files.extractall(folder, filter=_inside_only)
            except (GitError, tarfile.TarError, OSError) as error:
                raise UsageError(f"git cannot read {self.label}. Run `git fetch`, or clone again. {error}") from None
