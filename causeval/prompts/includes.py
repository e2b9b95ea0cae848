"""Find the files that a template pulls in."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from causeval.model.prompt import Span

AGENT_FILES = ("agents.md", "claude.md", "gemini.md")
"""The names of files with instructions for coding agents, in lower case."""

_TAG = re.compile(
    r"""\{\#.*?\#\} | \{%[-+]?\s*raw\b.*?endraw\s*[-+]?%\}
    | \{%[-+]?\s*(?:include|extends|import|from|render)\s+(?P<target>(?:(?!%\}).){1,300}?)\s*[-+]?%\}
    | \{\{~?>\s*["']?(?P<partial>[\w./-]+)[^{}]*\}\}""",
    re.DOTALL | re.VERBOSE,
)
_NAMES = re.compile(r"""(?:"[^"]+"|'[^']+'|\[[^\]]+\])(?=\s*(?:$|,|(?:ignore|with|without|as|import|only|for)\b))""")
_AT_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@([\w./-]+\.(?:md|txt))\b", re.DOTALL)
_TEMPLATE_FOLDERS = ("", "templates", "prompts", "partials")


class Include(NamedTuple):
    names: list[str]
    """The file names in the tag, of which the first that exists is used. Empty when the name is computed."""
    span: Span
    is_optional: bool = False

    def files(self, includer: Path, folders: Sequence[Path]) -> Iterator[Path]:
        """The paths to try. A template's loader is set up in code, so every folder that it commonly uses is tried."""
        for name in map(PurePosixPath, self.names):
            # Handlebars and Liquid leave out the suffix, and Dotprompt also an underscore.
            bare = [] if name.suffix else [name.parent / f"{mark}{name.name}{includer.suffix}" for mark in ("", "_")]
            yield from (
                folder / inner / str(spelling).lstrip("/")
                for folder in folders
                for inner in _TEMPLATE_FOLDERS
                for spelling in (name, *bare)
            )


def find_includes(path: str, text: str) -> Iterator[Include]:
    for tag in _TAG.finditer(text):
        if tag["partial"]:
            yield Include([tag["partial"]], Span(*tag.span()))
        elif target := tag["target"]:
            listed = _NAMES.match(target)
            names = re.findall(r"""["']([^"']+)["']""", listed[0]) if listed else []
            yield Include(names, Span(*tag.span()), "ignore missing" in target)
    if PurePosixPath(path).name.lower() in AGENT_FILES:
        yield from (Include([found[1]], Span(*found.span())) for found in _AT_IMPORT.finditer(text) if found[1])
