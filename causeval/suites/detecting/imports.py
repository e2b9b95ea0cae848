"""Tell from a file and the project files that it imports whether it calls a model."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import BOM, MEGABYTE, read_text
from causeval.project.imports import ModuleIndex, imported_modules

_CALLS_MODEL = re.compile(
    r"""(?:^\s*(?:from|import)\s+|\bfrom\s+["']|\b(?:require|import)\(["'])@?
    (?:openai|anthropic|litellm|langchain\w*|llama_?index|ollama|groq|mistralai|cohere|together|dspy|crewai|autogen\w*
      |pydantic_ai|agents\ import|google\.(?:genai|generativeai|adk)|google\ import\ genai|google/gen\w+|vertexai
      |claude_agent_sdk|instructor|smolagents|strands|agno|inspect_ai|ai-sdk|ai["']|mastra|openrouter)
    | /chat/completions | /v1/(?:messages|responses) | :generateContent | :11434 | bedrock-runtime""",
    re.VERBOSE | re.MULTILINE,
)
# Following imports through all of a large repository would make a scan slow.
_MOST_FILES_FOLLOWED = 300


class ImportGraph:
    def __init__(self, top: Path, files: Iterable[Path]) -> None:
        self.text = cache(_text_or_nothing)
        self._imports = cache(lambda path: dict.fromkeys(self._imported_by(path)))
        self._is_client = cache(lambda path: bool(_CALLS_MODEL.search(self.text(path))))
        self._top = top
        self._index = ModuleIndex(path.relative_to(top).as_posix() for path in files)

    def reached_from(self, start: Path) -> Iterator[Path]:
        """The file itself, then those that it imports, the nearest first."""
        found = [start]
        for path in found:
            yield path
            if len(found) < _MOST_FILES_FOLLOWED:
                found += [imported for imported in self._imports(path) if imported not in found]

    def calls_model(self, start: Path) -> bool:
        return any(map(self._is_client, self.reached_from(start)))

    def import_root(self, script: Path) -> Path | None:
        """The folder above a Python script's own in which its imports are found, if it needs one."""
        for module in imported_modules(script.name, self.text(script)):
            if module.startswith("."):
                packages = (folder for folder in script.parents if (folder / "__init__.py").is_file())
                return max([script.parent, *packages], key=lambda folder: -len(folder.parts)).parent
            name = module.partition("/")[0]
            for folder in script.parents[:4]:
                if (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py")):
                    if folder != script.parent:
                        return folder
                    break
        return None

    def _imported_by(self, path: Path) -> Iterator[Path]:
        """The project files that a file imports. Search paths are unknown, so the nearest match for each is taken."""
        name = Path(os.path.relpath(path, self._top)).as_posix()
        for module in imported_modules(name, self.text(path)):
            if files := self._index.files(module, name):
                yield self._top / max(files, key=lambda file: len(os.path.commonpath([file, name])))


def _text_or_nothing(path: Path) -> str:
    with suppress(UsageError):
        return read_text(path, MEGABYTE).removeprefix(BOM)
    return ""
