"""Work out which tests pytest's arguments and settings select, without running pytest."""

import configparser
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown

SETTINGS_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")

_TAKE_A_VALUE = set(
    """-k -m -c -o -p -n -r -W --config-file --override-ini --ignore --ignore-glob --deselect --rootdir --confcutdir
    --basetemp --junitxml --junit-xml --cov --cov-config --log-file""".split()
)


@dataclass
class PytestArguments:
    targets: list[str] = field(default_factory=list)
    """Paths, each perhaps followed by ::names."""
    options: dict[str, list[str]] = field(default_factory=dict)

    def last(self, *flags: str) -> str:
        return next((self.options[flag][-1] for flag in flags if flag in self.options), "")


def split(text: str, folder: Path) -> list[str]:
    """Split the arguments, and make paths relative to `folder`, since an absolute path would lead out of the copy."""
    try:
        words = shlex.split(text.replace("\\", "/") if os.name == "nt" else text)
    except ValueError as error:
        raise UsageError(f"--pytest: {error}. Check the quotes.") from None
    words = words[1:] if words[:1] == ["pytest"] and not (folder / "pytest").exists() else words
    return [
        word if before in ("-k", "-m") else _relative_to(folder, word)
        for before, word in zip(["", *words], words, strict=False)
    ]


def _relative_to(folder: Path, word: str) -> str:
    flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    path, colons, names = value.partition("::")
    if not (path and os.path.lexists(path)):
        return word
    # When the config is in another folder, the user may give a path from the current folder, as a shell completes it.
    leads_inside = Path(path).resolve().is_relative_to(folder.resolve()) and not os.path.lexists(folder / path)
    if leads_inside or Path(path).is_absolute():
        return flag + equals + Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix() + colons + names
    return word


def parse(words: list[str], folder: Path) -> PytestArguments:
    found, rest, before = PytestArguments(), iter(words), ""
    for word in rest:
        flag, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if flag in _TAKE_A_VALUE:
            found.options.setdefault(flag, []).append(value or next(rest, ""))
            before = ""
            continue
        # After a plugin's flag, a word that is no path may be that flag's value.
        may_be_value = before.startswith("--") and "=" not in before
        if not word.startswith("-") and (not may_be_value or os.path.lexists(folder / word.partition("::")[0])):
            found.targets.append(word)
        before = word
    return found


@dataclass(frozen=True)
class Settings:
    folder: Path
    values: dict[str, Any]

    def words(self, key: str, default: str = "") -> list[str]:
        value = self.values.get(key, default)
        try:
            return shlex.split(value) if isinstance(value, str) else [str(word) for word in value]
        except (ValueError, TypeError):
            raise UsageError(f"pytest's setting {key} cannot be read. Check its quotes.") from None


def find_settings(arguments: PytestArguments, folder: Path) -> Settings:
    if named := arguments.last("-c", "--config-file"):
        return Settings((folder / named).parent, _section(folder / named) or {})
    paths = [os.path.normpath(folder / target.partition("::")[0]) for target in arguments.targets]
    start = Path(os.path.commonpath(paths or [str(folder)]))
    for file in (parent / name for parent in (start, *start.parents) for name in SETTINGS_FILES):
        if file.is_file() and (values := _section(file)) is not None:
            return Settings(file.parent, values)
    return Settings(folder, {})


def _section(file: Path) -> dict[str, Any] | None:
    text, is_own = read_text(file).removeprefix(BOM), "pytest" in file.stem
    try:
        if file.suffix == ".toml":
            data = tomllib.loads(text)
            table = data.get("pytest", {}) if is_own else data.get("tool", {}).get("pytest")
            return None if table is None else dict(table.get("ini_options", table))
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)
    except (tomllib.TOMLDecodeError, configparser.Error) as error:
        raise UsageError(f"{shown(file)}: pytest's settings cannot be read: {error}") from None
    name = "tool:pytest" if file.suffix == ".cfg" else "pytest"
    return dict(parser[name]) if name in parser else {} if is_own else None


def matches(expression: str, has: Callable[[str], bool]) -> bool:
    """The value of a -k or -m expression. A marker's own arguments are not compared."""
    tokens = re.findall(r"[()]|[^\s()]+", re.sub(r"(?<=\w)\([^()]*=[^()]*\)", "", expression))[::-1]
    broken = UsageError(f'--pytest: "{expression}" is not an expression that -k or -m takes.')

    def joined(word: str, part: Callable[[], bool]) -> Iterator[bool]:
        yield part()
        while tokens[-1:] == [word]:
            tokens.pop()
            yield part()

    def either() -> bool:
        return True in list(joined("or", lambda: False not in list(joined("and", term))))

    def term() -> bool:
        token = tokens.pop() if tokens else ")"
        if token in (")", "and", "or"):
            raise broken
        if token == "not":
            return not term()
        if token != "(":
            return has(token)
        value = either()
        if not tokens or tokens.pop() != ")":
            raise broken
        return value

    value = either() if tokens else True
    if tokens:
        raise broken
    return value
