"""Give a copy of the project a git repository of its own, which reads the user's objects and can change nothing."""

import json
import os
import re
from pathlib import Path

from causeval.project.tree import ask_git

ORIGIN_FILE = "causeval-origin"
"""The file, in a scratch checkout's .git folder, that holds the path of the user's own checkout."""

# Other settings can hold a token, run a program or lead back to the user's folders.
_KEPT_SETTING = re.compile(
    r"core\.(?:repositoryformatversion|filemode|autocrlf|ignorecase|symlinks)|extensions\.objectformat"
    r"|user\.(?:name|email)|remote\..+\.(?:url|fetch)|branch\..+\.(?:remote|merge)"
)
_PLACES = ("objects", "index", "shallow", "info/exclude")
_CREDENTIALS = re.compile(r"(?<=://)[^/@]*@")
_NO_REMOTES = "[protocol]\nallow = never\n" + "".join(
    f'[protocol "{name}"]\nallow = never\n' for name in ("file", "git", "ssh", "http", "https")
)
# git sets these for a hook such as pre-commit, and they lead to the user's repository from any folder.
_VARIABLES = {
    "GIT_DIR": ".git",
    "GIT_COMMON_DIR": ".git",
    "GIT_INDEX_FILE": ".git/index",
    "GIT_OBJECT_DIRECTORY": ".git/objects",
    "GIT_WORK_TREE": ".",
}


def repository_files(top: Path) -> dict[str, bytes]:
    """The files of the copy's .git folder. There are none where git finds no repository."""
    places = ask_git(top, "rev-parse", *(word for name in _PLACES for word in ("--git-path", name)))
    if places is None:
        return {}
    objects, index, shallow, exclude = (top / line for line in places.splitlines())
    branch = ask_git(top, "symbolic-ref", "HEAD")
    texts = {
        "HEAD": f"ref: {branch}" if branch else ask_git(top, "rev-parse", "HEAD") or "",
        "packed-refs": ask_git(top, "for-each-ref", "--format=%(objectname) %(refname)") or "",
        "config": _settings(ask_git(top, "config", "--local", "--null", "--list") or "") + _NO_REMOTES,
        # git reads objects from here, and writes new ones into the copy.
        "objects/info/alternates": f"{objects.resolve()}\n",
        "refs/.keep": "",
    }
    copied = {"index": index, "shallow": shallow, "info/exclude": exclude}
    copied |= {path.name: path for path in index.parent.glob("sharedindex.*")}
    files = {name: text.encode() for name, text in texts.items()}
    return files | {name: path.read_bytes() for name, path in copied.items() if path.is_file()}


def origin_of(top: Path) -> str:
    """The path of the user's own checkout, which editable installs point to.

    A scratch checkout records it in a file.
    """
    marker = top / ".git" / ORIGIN_FILE
    return os.fsdecode(marker.read_bytes()) if marker.is_file() else str(top)


def git_variables(copied_top: Path) -> dict[str, str]:
    return {name: str(copied_top / path) for name, path in _VARIABLES.items() if name in os.environ}


def _settings(listing: str) -> str:
    lines = []
    for key, _, value in (entry.partition("\n") for entry in listing.split("\0")):
        if _KEPT_SETTING.fullmatch(key):
            section, _, name = key.rpartition(".")
            section, _, subsection = section.partition(".")
            lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
            lines.append(f"{name} = {_quoted(_CREDENTIALS.sub('', value))}")
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
