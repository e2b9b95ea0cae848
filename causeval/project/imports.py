"""Read the imports of Python and JavaScript, and find the project's files that they lead to.

In both languages a module is written here as a path without a suffix. A relative one starts with a dot.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from causeval.model.prompt import plain_newlines
from causeval.project.parsing import CODE_SUFFIXES, JAVASCRIPT_SUFFIXES

# A pattern is far faster than a parser, and also reads a file that is broken, or written for a later Python.
_PYTHON_IMPORT = re.compile(
    r"""(?:^|[;:]) [^\S\n]* (?:from\b [ \t]* (?P<origin>[\w.]+?) [\s\\]*)? \bimport\b
    (?P<names> [\s\\]* \( (?:\#.*|[^)])*+ | (?:\\\n|[^\n;\#])*+ )""",
    re.VERBOSE | re.MULTILINE,
)
_JAVASCRIPT_IMPORT = re.compile(r"""\b(?:from|import|require|mock|importActual)\s*\(?\s*["']([^"'\n]+)["']""")
# TypeScript imports a .ts file by the name that it will have once compiled.
_JAVASCRIPT_SUFFIX = re.compile(r"\.[cm]?[jt]sx?$")


def imported_modules(path: str, source: str) -> list[str]:
    """The modules that a file imports. In Python, `from a import b` also lists `a/b`, since `b` may be a module."""
    if not path.endswith(".py"):
        return [_JAVASCRIPT_SUFFIX.sub("", module) for module in _JAVASCRIPT_IMPORT.findall(source)]
    modules = (module for origin, name, _ in python_imports(source) for module in (origin, f"{origin}/{name}"))
    return list(dict.fromkeys(module.lstrip("/") for module in modules if module))


def python_imports(source: str) -> Iterator[tuple[str, str, str]]:
    """Each `from origin import name as alias`. A plain `import` has no origin, and the alias defaults to the name."""
    for statement in _PYTHON_IMPORT.finditer(plain_newlines(source)):
        for entry in re.sub("#.*", "", statement["names"]).split(","):
            if words := re.findall(r"[\w.*]+", entry):
                yield python_module(statement["origin"] or ""), python_module(words[0]), words[-1]


def python_module(dotted: str) -> str:
    """`..a.b` becomes `./../a/b`."""
    name = dotted.lstrip(".")
    level = len(dotted) - len(name)
    start = [".", *[".."] * (level - 1)] if level else []
    return "/".join(filter(None, [*start, *name.split(".")]))


def module_of(path: str) -> str:
    """The module name of a file. A package is named after its folder."""
    return re.sub(r"(?:^|/)(?:__init__|index)$", "", posixpath.splitext(path)[0]) or "."


def usual_files(module: str, importer: Path, folders: Sequence[Path]) -> Iterator[Path]:
    """The paths at which the module would usually be: in one of the folders or in its src. No folder is listed."""
    roots = [importer.parent] if module.startswith(".") else [folder / src for folder in folders for src in ("", "src")]
    if importer.suffix == ".py":
        endings = ["/__init__.py", ".py"]
    else:
        endings = [index + suffix for index in ("", "/index") for suffix in JAVASCRIPT_SUFFIXES]
        # An alias such as @/ or $lib/ nearly always stands for the package's folder or its src.
        module = re.sub(r"^[@~#]/|^[@~#$](?=\w)", "", _JAVASCRIPT_SUFFIX.sub("", module))
    return (Path(f"{root}/{module}{ending}") for root in roots for ending in endings)


class ModuleIndex:
    """Finds a module without knowing the search path: `a/b` may be any file whose path ends with `a/b`."""

    def __init__(self, paths: Iterable[str]) -> None:
        """The paths are relative to one folder, and have forward slashes."""
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        for path in (path for path in paths if path.endswith(CODE_SUFFIXES)):
            steps = module_of(path).split("/")
            keys = {"/".join(steps[depth:]) for depth in range(len(steps))}
            keys |= {f"./{posixpath.splitext(path)[0]}", f"./{module_of(path)}"}
            # A package of a JavaScript workspace is imported by the name of its folder.
            keys |= {f"@{folder}" for folder in steps[:-1] if not path.endswith(".py")}
            for key in keys:
                self._files[key].append(path)

    def files(self, module: str, importer: str) -> list[str]:
        """Every file in the importer's language that the module may be."""
        if module.startswith("."):
            key = "./" + posixpath.normpath(posixpath.join(posixpath.dirname(importer), module))
        elif importer.endswith(".py"):
            key = module
        else:
            # An alias such as @/ or $lib/ stands for some folder of the project.
            inner = re.sub(r"^[@~#$][^/]*/", "", module)
            key = inner if inner in self._files else f"@{inner.partition('/')[0]}"
        return [path for path in self._files.get(key, ()) if path.endswith(".py") == importer.endswith(".py")]
