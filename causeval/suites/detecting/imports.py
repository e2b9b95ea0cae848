"""Tell from a file and the project files that it imports whether it calls a model."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import MEGABYTE, read_text

JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")

_CALLS_MODEL = re.compile(
    r"""(?:^\s*(?:from|import)\s+|\bfrom\s+["']|\b(?:require|import)\(["'])@?
    (?:openai|anthropic|litellm|langchain\w*|llama_?index|ollama|groq|mistralai|cohere|together|dspy|crewai|autogen\w*
      |pydantic_ai|agents\ import|google\.(?:genai|generativeai|adk)|google\ import\ genai|google/gen\w+|vertexai
      |claude_agent_sdk|instructor|smolagents|strands|agno|inspect_ai|ai-sdk|ai["']|mastra|openrouter)
    | /chat/completions | /v1/(?:messages|responses) | :generateContent | :11434 | bedrock-runtime""",
    re.VERBOSE | re.MULTILINE,
)
_PYTHON_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+(\([^)]*|.*)|import\s+([\w.]+))", re.MULTILINE)
_JAVASCRIPT_IMPORT = re.compile(r"""(?:\bfrom\s*|\b(?:require|import)\s*\(?\s*)["']((?:\.{1,2}|[@~#]|src)/[^"']+)""")
# Following imports through all of a large repository would make a scan slow.
_MOST_FILES_FOLLOWED = 300


class ImportGraph:
    def __init__(self, files: Iterable[Path]) -> None:
        self._texts: dict[Path, str] = {}
        self._imports: dict[Path, list[Path]] = {}
        self._is_client: dict[Path, bool] = {}
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in files:
            if path.suffix in (".py", *JAVASCRIPT):
                self._by_name[_module_of(path).name].append(path)

    def text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = ""
            with suppress(UsageError):
                self._texts[path] = read_text(path, MEGABYTE).removeprefix("\ufeff")
        return self._texts[path]

    def reached_from(self, start: Path) -> Iterator[Path]:
        """The file itself, then those that it imports, the nearest first."""
        found = [start]
        for path in found:
            yield path
            if len(found) < _MOST_FILES_FOLLOWED:
                if path not in self._imports:
                    self._imports[path] = list(self._imported_by(path))
                found += [imported for imported in dict.fromkeys(self._imports[path]) if imported not in found]

    def calls_model(self, start: Path) -> bool:
        for path in self.reached_from(start):
            if path not in self._is_client:
                self._is_client[path] = bool(_CALLS_MODEL.search(self.text(path)))
            if self._is_client[path]:
                return True
        return False

    def import_root(self, script: Path) -> Path | None:
        """The folder above a Python script's own in which its imports are found, if it needs one."""
        for module, _, plain in _PYTHON_IMPORT.findall(self.text(script)):
            if module.startswith("."):
                packages = (folder for folder in script.parents if (folder / "__init__.py").is_file())
                return max([script.parent, *packages], key=lambda folder: -len(folder.parts)).parent
            name = (module or plain).partition(".")[0]
            for folder in script.parents[:4]:
                if (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py")):
                    if folder != script.parent:
                        return folder
                    break
        return None

    def _imported_by(self, path: Path) -> Iterator[Path]:
        text = self.text(path)
        if path.suffix == ".py":
            for module, names, plain in _PYTHON_IMPORT.findall(text):
                dotted = (module or plain).strip(".")
                for name in (dotted, *(f"{dotted}.{word}" for word in re.findall(r"\b[a-z_]\w*", names))):
                    yield from self._nearest(path, Path(*name.split(".")))
            return
        for specifier in _JAVASCRIPT_IMPORT.findall(text):
            is_relative = specifier.startswith(".")
            name = Path(os.path.normpath(path.parent / specifier) if is_relative else specifier.partition("/")[2])
            yield from self._nearest(path, _module_of(name) if name.suffix in JAVASCRIPT else name)

    def _nearest(self, importer: Path, module: Path) -> list[Path]:
        """Search paths and aliases are not known, so of the files whose path ends so, the nearest is taken."""
        is_python = importer.suffix == ".py"
        alike = [
            path
            for path in self._by_name.get(module.name, ())
            if _module_of(path).parts[-len(module.parts) :] == module.parts and (path.suffix == ".py") == is_python
        ]
        return sorted(alike, key=lambda path: len(os.path.commonpath([path, importer])))[-1:]


def _module_of(path: Path) -> Path:
    return path.parent if path.stem in ("__init__", "index") else path.with_suffix("")
