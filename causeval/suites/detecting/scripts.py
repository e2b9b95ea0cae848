"""Find eval scripts, and the runners of ADK and Inspect. --command runs them all."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from causeval.project.parsing import CODE_SUFFIXES
from causeval.suites.detecting.declared import DeclaredCommand, commands_in
from causeval.suites.detecting.layout import NAMED_LIKE_EVALS, Candidate, Layout, best_declared, shell_command
from causeval.suites.detecting.servers import server_command, server_port, with_server

_TEST_FILE = re.compile(r"conftest\.py|__init__\.py|.*\.(?:test|spec|config|d)\.\w+")
_STARTS_WORK = re.compile(
    r"__name__ ?== ?.__main__|^(?:for |print\(|asyncio\.run|\w[\w.]*\(|await |void |\(async)", re.M
)
_ENTRY_NAME = re.compile(r"(?:run|eval|main|index|harness|__main__)", re.IGNORECASE)
_OTHER_JOB = re.compile(
    r"gen(?:erate)?[_.-]|build|make_|create|seed|ingest|prepare|download|upload|plot|report|compare|analy[sz]e|calibrat"
    r"|label|save|convert|export|retriev|dashboard"
)
_NEEDS_ARGUMENTS = re.compile(
    r"""add_argument\(\s*["'](?:[a-z](?![^)]*nargs)|-[^)]*required=True)|parser\.error\(.*required"""
)
_LIVE_FLAG = re.compile(r"""(?:add_argument|includes|option)\(\s*["'](--(?:live|real|online))["']""")
_LOADS_BY_NAME = re.compile(r"\bimport\(\w|import_module\(|subprocess\.|\bspawn")
_OTHER_RUNNERS = re.compile(r"""from ["'](?:vitest|evalite|node:test|@jest/globals)["']|^@task\b""", re.MULTILINE)


def find_scripts(layout: Layout) -> Iterator[Candidate]:
    for path in layout.files:
        if path.suffix not in CODE_SUFFIXES or _TEST_FILE.fullmatch(path.name):
            continue
        declared = [command for command in layout.commands if _arguments_of(path, command) is not None]
        is_declared_as_eval = any(NAMED_LIKE_EVALS.search(command.name) for command in declared)
        if not (
            is_declared_as_eval or "eval" in path.relative_to(layout.top).as_posix().lower().replace("retrieval", "")
        ):
            continue
        text = layout.graph.text(path)
        is_pytest = path.name.startswith("test_") and "def test_" in text
        if (declared or _STARTS_WORK.search(text)) and not (is_pytest or _OTHER_RUNNERS.search(text)):
            yield _script(layout, path, declared)


def _script(layout: Layout, path: Path, declared: list[DeclaredCommand]) -> Candidate:
    text = layout.graph.text(path)
    # A script's own first lines often show how to run it.
    for line in re.findall(r"^\W*(?:Usage:|Run:?)?\s*((?:python3?|uv run) .*)", text[:2000], re.MULTILINE):
        own = commands_in(re.split(r"\s\s|\s\[", line)[0], "", path.with_suffix(".md"), layout.top)
        declared = [*declared, *(command for command in own if _arguments_of(path, command) is not None)]
    best = best_declared(declared)
    needs_arguments = bool(_NEEDS_ARGUMENTS.search(text))
    if best and best.file.name == "package.json":
        command = shell_command(best.file.parent, ["npm", "run", best.name])
    else:
        arguments = (_arguments_of(path, best) or []) if best else []
        # A README's example may run only one case, or name a file that the reader must supply, so drop its arguments.
        is_example = best and best.file.suffix == ".md" and not needs_arguments
        arguments = [] if is_example else arguments
        arguments += [flag for flag in _LIVE_FLAG.findall(text)[:1] if flag not in arguments]
        folder, words = _python_start(layout, path, best) if path.suffix == ".py" else _node_start(layout, path)
        command = shell_command(folder, [*words, *arguments], best.variables if best else ())
    calls_model = layout.graph.calls_model(path)
    if not calls_model and _LOADS_BY_NAME.search(text):
        beside = (other for other in layout.files if other.is_relative_to(path.parent) and other.suffix == path.suffix)
        calls_model = path.parent != layout.top and any(map(layout.graph.calls_model, beside))
    if (port := server_port(layout, path)) and (server := server_command(layout, port)):
        command, calls_model = with_server(server, port, command), True
    signs = [
        4 * calls_model,
        2,
        best is not None and best.file.suffix != ".md",
        bool(_ENTRY_NAME.match(path.name)),
        -3 * bool(_OTHER_JOB.search(path.name)),
        -3 * (needs_arguments and not best),
    ]
    return Candidate("script", 1, ["--command", command], sum(signs))


def _arguments_of(script: Path, command: DeclaredCommand) -> list[str] | None:
    """What a command passes to the script, or None if it does not run it."""
    name = script.parent.name if script.name == "__main__.py" else script.stem
    if command.after("pytest", "ruff", "mypy", "black", "eslint", "prettier", "tsc", "cat", "cp") is not None:
        return None
    for place, word in enumerate(command.words):
        if name in word:
            module = command.folder / word.replace(".", "/")
            as_module = (Path(f"{module}.py"), module / "__main__.py") if command.words[place - 1] == "-m" else ()
            if script in (Path(os.path.normpath(command.folder / word)), *as_module):
                return list(command.words[place + 1 :])
    return None


def _python_start(layout: Layout, script: Path, declared: DeclaredCommand | None) -> tuple[Path, list[str]]:
    root = layout.graph.import_root(script)
    root = root if root and root.is_relative_to(layout.top) else None
    projects = (
        folder
        for folder in script.parents
        if any(folder.glob("requirements.txt")) or any(folder.glob("pyproject.toml"))
    )
    project = next(
        (folder for folder in projects if not layout.is_named_like_evals(layout.top / folder.name)), layout.top
    )
    folder = declared.folder if declared else root or (project if project.is_relative_to(layout.top) else layout.top)
    folder = folder if script.is_relative_to(folder) else layout.top
    relative, python = script.relative_to(folder), layout.program("python", folder)
    sets_path = "sys.path" in layout.graph.text(script)
    if "-m" in declared.words if declared else root == folder and not sets_path:
        return folder, [python, "-m", ".".join(relative.with_suffix("").parts).removesuffix(".__main__")]
    return folder, [python, relative.as_posix()]


def _node_start(layout: Layout, script: Path) -> tuple[Path, list[str]]:
    packages = (folder for folder in script.parents if folder / "package.json" in layout.files)
    folder = next(packages, layout.top)
    program = ["npx", "tsx"] if "ts" in script.suffix else ["node"]
    return folder, [*program, script.relative_to(folder).as_posix()]


def find_adk(layout: Layout) -> Iterator[Candidate]:
    eval_sets = layout.named(r".*\.(?:evalset|test)\.json")
    agents = [path.parent for path in layout.named(r"agent\.py") if "root_agent" in layout.graph.text(path)]
    if not (eval_sets and agents):
        return
    agent = max(agents, key=lambda folder: (len(os.path.commonpath([folder, eval_sets[0]])), -len(folder.parts)))
    folder = agent.parent if agent != layout.top else agent
    own = [path for path in eval_sets if path.is_relative_to(folder)] or eval_sets
    # ADK finds its config by itself only when it is given a single eval set.
    configs = [path for path in layout.named(r"(?:test|eval)_config\.json") if own[0].is_relative_to(path.parent)]
    words = [os.path.relpath(path, folder) for path in (agent, *own)]
    words += [word for path in configs[-1:] for word in ("--config_file_path", os.path.relpath(path, folder))]
    command = shell_command(folder, [layout.program("adk", folder), "eval", *words])
    yield Candidate("ADK", len(own), ["--command", command], 7)


def find_inspect(layout: Layout) -> Iterator[Candidate]:
    texts = ((path, layout.graph.text(path)) for path in layout.named(r".*\.py"))
    tasks = [path for path, text in texts if "inspect_ai" in text and re.search(r"^@task\b", text, re.MULTILINE)]
    if not tasks:
        return
    best = best_declared(command for command in layout.commands if (command.after("inspect") or [""])[0] == "eval")
    folder = best.folder if best else layout.top
    words = best.after("inspect") if best else ["eval", *(os.path.relpath(path, folder) for path in tasks)]
    command = shell_command(folder, [layout.program("inspect", folder), *(words or ())])
    yield Candidate("Inspect", len(tasks), ["--command", command], 7)
