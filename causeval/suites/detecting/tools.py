"""Find the suites of pytest, vitest, jest, node:test, evalite and promptfoo."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonpath
from pathlib import Path

from wcmatch import glob

from causeval.suites.detecting.declared import DeclaredCommand
from causeval.suites.detecting.layout import (
    NAMED_LIKE_EVALS,
    Candidate,
    Layout,
    best_declared,
    from_here,
    shell_command,
)

_USES_A_MOCK = re.compile(r"(?i:mock|monkeypatch|\bfake|\bstub|respx|cassette)|\bpatch\(|TestModel")
_DESELECTED_MARK = re.compile(r"""-m\W+not (\w+)""")
_INCLUDED_TESTS = re.compile(r"""\b(?:include|testMatch)["']?\s*:\s*\[(.*?["'`]),?\s*\]""", re.DOTALL)
# These options only choose what to print, or stop a run early, so they are left out of a suggestion.
_REPORTING = re.compile(r"-[vqsx]+|-r\w+|--(?:tb|cov|junit|color|durations|maxfail|reporter|coverage|verbose)\S*")


def find_promptfoo(layout: Layout) -> Iterator[Candidate]:
    configs = layout.named(r"promptfoo.*\.(?:ya?ml|json)")
    for command in layout.commands:
        words = command.after("promptfoo") or []
        named = (command.folder / value for flag, value in pairwise(words) if flag in ("-c", "--config"))
        configs += [path for path in named if path in layout.files and path.suffix in (".yaml", ".yml", ".json")]
    for config in dict.fromkeys(configs):
        if re.search(
            r"""^\s*["']?(?:prompts|tests)["']?\s*:|^\{.*"prompts\"""", layout.graph.text(config), re.MULTILINE
        ):
            yield Candidate("promptfoo", 1, ["--promptfoo", from_here(config)], 8 - ("redteam" in config.name))


def find_pytest(layout: Layout) -> Iterator[Candidate]:
    tests = [path for path in layout.named(r"(?:test_.*|.*_test)\.py") if not _is_a_script(layout.graph.text(path))]
    groups: dict[tuple[str, bool], list[Path]] = {}
    for path in tests:
        place = path.relative_to(layout.top).parts[:-1][:1]
        groups.setdefault(("".join(place), _is_eval(layout, path)), []).append(path)
    settings = layout.named(r"pytest\.ini|pyproject\.toml|setup\.cfg|tox\.ini")
    deselected = [mark for path in settings for mark in _DESELECTED_MARK.findall(layout.graph.text(path))]
    for (_, is_evals), files in groups.items():
        shared = Path(commonpath(files))
        has_others = any(path.is_relative_to(shared) and path not in files for path in tests)
        words = [from_here(path) for path in (files if is_evals and has_others else [shared])]
        marks = [mark for mark in deselected if any(f"mark.{mark}" in layout.graph.text(path) for path in files)]
        words += ["-m", marks[0]] if marks else []
        yield Candidate(
            "pytest", len(files), ["--pytest", shlex.join(words)], _likelihood(layout, files, is_evals or bool(marks))
        )
    if tests and (declared := _declared_for_evals(layout, "pytest")):
        words = _arguments(declared, declared.after("pytest") or [])
        named = [path for path in tests if any(path.is_relative_to(Path(word).resolve()) for word in words)] or tests
        flags = ["--pytest", shlex.join(words) or from_here(declared.folder)]
        yield Candidate("pytest", len(named), flags, _likelihood(layout, named, True) + 1, declared.variables)


def find_javascript(layout: Layout) -> Iterator[Candidate]:
    packages = [path.parent for path in layout.named(r"package\.json")]
    tests = layout.named(r".*\.(?:test|spec|eval)\.[cm]?[jt]sx?")
    for package in packages:
        own = [
            path
            for path in tests
            if next(folder for folder in path.parents if folder in (*packages, layout.top)) == package
        ]
        by_tool: dict[str, list[Path]] = {}
        for path in own:
            if tool := _tool_of(layout, path, package):
                by_tool.setdefault(tool, []).append(path)
        for tool, files in by_tool.items():
            yield from _suites_with_own_config(layout, tool, files, package)
            yield _javascript_suite(layout, tool, files, package)


def _suites_with_own_config(layout: Layout, tool: str, files: Sequence[Path], package: Path) -> Iterator[Candidate]:
    """The package's scripts whose config takes only tests that call a model, whatever the scripts are named."""
    for command in layout.commands:
        words = [part for word in command.after(tool) or [] for part in word.split("=", 1)]
        config = next((value for flag, value in pairwise(words) if flag in ("-c", "--config")), None)
        if not config or command.folder != package or not best_declared([command]):
            continue
        listed = _INCLUDED_TESTS.search(layout.graph.text(package / config))
        patterns: list[str] = re.findall(r"""["'`](?:<rootDir>/|\./)?(.+?)["'`]""", listed[1]) if listed else []
        flags = glob.GLOBSTAR | glob.BRACE | glob.EXTGLOB
        taken = [path for path in files if glob.globmatch(path.relative_to(package).as_posix(), patterns, flags=flags)]
        # A word such as "fake" may be part of one test's text, so a single test with no sign of a mock is enough.
        if taken and all(map(layout.graph.calls_model, taken)) and _likelihood(layout, taken, False):
            place = [] if from_here(package) == "." else [from_here(package)]
            yield Candidate(
                tool, len(taken), [f"--{tool}", shlex.join([*place, "--config", config])], 7, command.variables
            )


def _tool_of(layout: Layout, test: Path, package: Path) -> str | None:
    imported = re.findall(r"""["'](evalite|node:test|vitest)["'/]""", layout.graph.text(test))
    manifests = "".join(layout.graph.text(folder / "package.json") for folder in (package, layout.top))
    listed = [
        tool for tool in ("vitest", "jest") if f'"{tool}"' in manifests and "@playwright" not in layout.graph.text(test)
    ]
    return "evalite" if "evalite" in imported else next(iter(imported + listed), None)


def _javascript_suite(layout: Layout, tool: str, files: Sequence[Path], package: Path) -> Candidate:
    place = from_here(package)
    if tool == "evalite":
        return Candidate(tool, len(files), ["--evalite", shlex.quote(place)], 7)
    evals = [path for path in files if _is_eval(layout, path)]
    likelihood = _likelihood(layout, evals or files, bool(evals))
    if tool == "node:test":
        scripts = [
            command
            for command in layout.commands
            if "--test" in command.words and command.file == package / "package.json"
        ]
        script = best_declared([command for command in scripts if NAMED_LIKE_EVALS.search(command.name)] or scripts)
        words = ["npm", "run", script.name] if script else ["node", "--test"]
        return Candidate(tool, len(files), ["--command", shell_command(package, words)], likelihood)
    declared = _declared_for_evals(layout, tool)
    if declared and declared.folder == package:
        words = [word for word in declared.after(tool) or [] if word not in ("run", "watch", "--run")]
        options_only = all(word.startswith("-") or "config" in word for word in words)
        words = [place] * (not words or (place != "." and options_only)) + _arguments(declared, words)
        flags = [f"--{tool}", shlex.join(words)]
        return Candidate(tool, len(evals or files), flags, max(likelihood, 2) + 1, declared.variables)
    paths = [from_here(path) for path in evals] if 0 < len(evals) < len(files) else [place]
    return Candidate(tool, len(evals or files), [f"--{tool}", shlex.join(paths)], likelihood)


def _declared_for_evals(layout: Layout, tool: str) -> DeclaredCommand | None:
    return best_declared(
        command
        for command in layout.commands
        if command.after(tool) is not None
        and NAMED_LIKE_EVALS.search(" ".join((command.name, *command.variables, *command.words)))
    )


def _arguments(command: DeclaredCommand, words: Sequence[str]) -> list[str]:
    """The command's arguments, with test paths made relative to the current folder. A config's path is unchanged."""
    return [
        from_here(command.folder / word) if (command.folder / word).exists() and "config" not in word else word
        for word in words
        if not _REPORTING.fullmatch(word)
    ]


def _is_a_script(text: str) -> bool:
    return "__main__" in text and "def test" not in text


def _is_eval(layout: Layout, test: Path) -> bool:
    """Whether a test is an eval, going by its path. One that is only named so and uses mocks tests the harness."""
    in_eval_folder = layout.is_named_like_evals(test.parent)
    return in_eval_folder or (layout.is_named_like_evals(test) and not _USES_A_MOCK.search(layout.graph.text(test)))


def _likelihood(layout: Layout, tests: Sequence[Path], is_evals: bool) -> int:
    def calls_model(test: Path) -> bool:
        shared = [folder / "conftest.py" for folder in test.parents[:2] if folder / "conftest.py" in layout.files]
        return any(map(layout.graph.calls_model, (test, *shared)))

    real = (test for test in tests if not _USES_A_MOCK.search(layout.graph.text(test)))
    if any(map(calls_model, real)):
        return 6 if is_evals else 4
    return is_evals * (4 if any(map(calls_model, tests)) else 2)
