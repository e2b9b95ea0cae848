"""Find scenario files, merge their templates in, and check them before anything runs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from causeval import redact
from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.base import Notice
from causeval.project.documents import MAX_EVALS, Document, KeyPath, load_document
from causeval.project.validation import validate
from causeval.scenarios.names import CAPTURES, PLACES, names_in, unknown
from causeval.scenarios.schema import Scenario

_SUFFIXES = (".yaml", ".yml")
_SCENARIO_KEYS = {"claim", "steps", "goal"}
_APPENDED = ("setup", "teardown", "tags", "covers")
_NOT_INHERITED = ("id", "steps", "extends", "imports")
_MAX_TEMPLATE_DEPTH = 50


@dataclass(frozen=True)
class LoadedScenario:
    scenario: Scenario
    path: Path
    document: Document

    @property
    def wants_prompt(self) -> bool:
        text = self.scenario.model_dump_json()
        return "${promptPath}" in text or "CAUSEVAL_PROMPT_PATH" in text


def require_places(loaded: LoadedScenario, known: set[str]) -> None:
    """Refuse a scenario that uses a path with no value, which would be dangerous in `rm -r ${target}/*`."""
    for key, value in loaded.scenario.model_dump(exclude={"claim", "covers", "rubric"}).items():
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            for name in set(names_in(item)).intersection(PLACES) - known - {"workdir"}:
                raise loaded.document.error([key, index], unknown(name))


def load_scenarios(paths: Sequence[Path], base: Path, notices: list[Notice]) -> list[LoadedScenario]:
    """Load scenarios in the order given, and by name within a folder. The default id is the path from `base`."""
    files = _Files()
    found: dict[Path, tuple[Path, Path]] = {}
    for given in paths:
        if not given.exists():
            raise UsageError(f"{shown(given)}: no such scenario file or folder. Check the path.")
        for path in _walk(given) if given.is_dir() else [given]:
            found.setdefault(path.resolve(), (path, given))
    if len(found) > MAX_EVALS:
        raise UsageError(f"{shown(paths[0])}: past the limit of {MAX_EVALS:,} files. Name a smaller folder.")
    marked = {real: path for real, (path, given) in found.items() if path == given or files.looks_like_scenario(path)}
    layers = {real: files.layers(path) for real, path in marked.items()}
    templates = {layer.resolve() for paths in layers.values() for layer in paths[:-1]}

    loaded: dict[str, LoadedScenario] = {}
    for real, (path, given) in found.items():
        if real not in marked:
            if real not in templates:
                message = (
                    f"{shown(path)} has no claim, steps or goal, and no scenario uses it as a template. "
                    "Add those, or move the file out of the folder."
                )
                notices.append(Notice(code="scenario-file-skipped", message=message))
        elif real not in templates or files.document(path).data.keys() & {"steps", "goal"}:
            checked = _checked(files.merged(layers[real], _id_of(path, base, given)), path, files.document(path))
            if other := loaded.get(checked.scenario.id):
                message = f'the id "{checked.scenario.id}" is also used in {other.document.name}. Rename one.'
                raise checked.document.error(["id"], message)
            loaded[checked.scenario.id] = checked
    return list(loaded.values())


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "node_modules":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        elif path.suffix.lower() in _SUFFIXES:
            yield path


def _id_of(path: Path, base: Path, given: Path) -> str:
    whole, base, given = (Path(os.path.normpath(place.absolute())) for place in (path, base, given))
    return whole.relative_to(base if whole.is_relative_to(base) else given.parent).with_suffix("").as_posix()


class _Files:
    """Reads and merges scenario files. Each file is read once, however many scenarios share it."""

    def __init__(self) -> None:
        self._documents: dict[Path, Document] = {}
        self._parsed: dict[Path, Scenario] = {}

    def document(self, path: Path) -> Document:
        if (real := path.resolve()) not in self._documents:
            self._documents[real] = load_document(path)
        return self._documents[real]

    def looks_like_scenario(self, path: Path) -> bool:
        data = self.document(path).data
        # Match keys in any case, and inside a list, so that a malformed scenario gets an error and is not skipped.
        items = data if isinstance(data, list) else [data]
        return any(key.lower() in _SCENARIO_KEYS for item in items if isinstance(item, dict) for key in item)

    def layers(self, path: Path) -> list[Path]:
        """The file's templates, each once, and then the file itself. Later layers override earlier ones."""
        order: dict[Path, Path] = {}

        def visit(file: Path, chain: list[Path]) -> None:
            own = self._parse(file)
            references: list[tuple[KeyPath, str]] = [(["extends"], own.extends)] if own.extends else []
            references += [(["imports", key], name) for key, name in own.imports.items()]
            for place, name in references:
                template, error = Path(os.path.normpath(file.parent / name)), self.document(file).error
                if not template.is_file():
                    raise error(place, f'there is no template at "{name}". Its path starts from this file\'s folder.')
                if template.resolve() in map(Path.resolve, chain):
                    circle = " -> ".join(map(shown, [*chain, template]))
                    raise error(place, f"templates form a cycle: {circle}. Remove one reference.")
                if len(chain) > _MAX_TEMPLATE_DEPTH:
                    raise error(place, f"templates are nested more than {_MAX_TEMPLATE_DEPTH} deep. Flatten them.")
                if template.resolve() not in order:
                    visit(template, [*chain, template])
            order[file.resolve()] = file

        visit(path, [path])
        return list(order.values())

    def merged(self, layers: list[Path], default_id: str) -> Scenario:
        data: dict[str, Any] = {}
        for layer in layers:
            own = self._parse(layer).model_dump(exclude_unset=True)
            left_out = _NOT_INHERITED if layer is not layers[-1] else ("extends", "imports")
            appended = {key: data.get(key, []) + own[key] for key in _APPENDED if key in own}
            data = _deep_merge(data, {key: value for key, value in own.items() if key not in left_out}) | appended
        if "tags" in data:
            data["tags"] = list(dict.fromkeys(data["tags"]))
        return Scenario.model_validate(data | {"id": data.get("id") or default_id})

    def _parse(self, path: Path) -> Scenario:
        if (real := path.resolve()) not in self._parsed:
            self._parsed[real] = validate(Scenario, self.document(path))
        return self._parsed[real]


def _deep_merge(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _deep_merge(under.get(key), value) for key, value in over.items()}
    return over


def _checked(scenario: Scenario, path: Path, document: Document) -> LoadedScenario:
    if problem := next(_problems(scenario), None):
        raise document.error(*problem)
    redact.remember_environment({name: value for name, value in scenario.env.items() if "${" not in value})
    return LoadedScenario(scenario, path, document)


def _problems(scenario: Scenario) -> Iterator[tuple[KeyPath, str]]:
    is_agent = scenario.mode == "agent"
    if scenario.goal and not is_agent and not scenario.steps:
        yield ["goal"], "a goal needs `mode: agent`. Add it."
    for key in ("product", "claim", "goal" if is_agent else "steps"):
        if not getattr(scenario, key):
            yield [key], f'the key "{key}" is missing or empty. Add it.'
    if is_agent and scenario.steps:
        yield ["steps"], "an agent chooses its own steps. Remove them, or `mode: agent`."
    ids = [criterion.id for criterion in scenario.rubric]
    for index, name in enumerate(ids):
        if name in ids[:index]:
            yield ["rubric", index], f'the criterion id "{name}" is repeated. Rename one.'
    for name in scenario.files:
        if PureWindowsPath(name).anchor or PurePosixPath(os.path.normpath(name)).parts[:1] in ((), ("..",)):
            yield ["files", name], f'"{name}" is not inside the work folder. Use a relative path without "..".'
    yield from _uncaptured(scenario)


def _uncaptured(scenario: Scenario) -> Iterator[tuple[KeyPath, str]]:
    captured: set[str] = set()

    def check(place: KeyPath, value: Any) -> Iterator[tuple[KeyPath, str]]:
        wanted = (name for name in names_in(value) if name.startswith(CAPTURES) and name not in captured)
        return ((place, unknown(name)) for name in wanted)

    for key in ("env", "files", "setup", "goal", "docs"):
        yield from check([key], getattr(scenario, key))
    for index, step in enumerate(scenario.steps):
        yield from check(["steps", index], step.model_dump(include={"run", "http", "expect", "capture"}))
        captured |= {CAPTURES + name for name in step.capture}
    if scenario.mode == "steps":
        yield from check(["teardown"], scenario.teardown)
