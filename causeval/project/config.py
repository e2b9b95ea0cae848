"""Find and read the config, then override it with the environment and the flags."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from causeval import redact
from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown
from causeval.model.base import Notice
from causeval.model.config import Config, ProviderConfig
from causeval.project.documents import Document, KeyPath, load_document
from causeval.project.dot_env import how_to_pass
from causeval.project.typescript import parse_typescript
from causeval.project.validation import validate

CONFIG_NAMES = ("causeval.yaml", "causeval.yml", "causeval.json", "causeval.config.ts")
MODEL_SECTIONS = ("provider", "judge", "analysis")

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET", re.IGNORECASE)
# What these sections hold is sent to a model or printed in a pull request.
_OUTGOING_SECTIONS = (*MODEL_SECTIONS, "tools", "simulation", "rubrics", "overrides")
_WITHOUT_EFFECT = (
    ("redundancy", "enabled"),
    ("output", "json"),
    ("output", "html"),
)


@dataclass(frozen=True)
class ModelChoice:
    """A model's settings, and the variables that they name but the environment lacks.

    A missing variable is an error only once the model is needed.
    """

    settings: ProviderConfig
    unset: dict[str, UsageError] = field(default_factory=dict)
    """The error for each setting that names such a variable."""

    def require_settings(self) -> ProviderConfig:
        if self.unset:
            raise next(iter(self.unset.values()))
        return self.settings

    def with_settings(self, **changes: object) -> "ModelChoice":
        return ModelChoice(self.settings.model_copy(update=changes), self.unset)


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    root: Path
    notices: list[Notice]
    unset: dict[str, dict[str, UsageError]]
    variables: frozenset[tuple[str, str]] = frozenset()
    """Each ${NAME} in the file, as its section and its name."""

    def variables_of(self, section: str) -> set[str]:
        return {name for place, name in self.variables if place == section}

    def model(self, section: str) -> ModelChoice | None:
        settings = getattr(self.config, section)
        if not isinstance(settings, ProviderConfig):
            return None
        return ModelChoice(settings, self.unset.get(section, {}))


def find_config(given: Path | None) -> Path | None:
    if given and not given.is_dir():
        if not given.exists():
            raise UsageError(f"{given}: no such config file. Check the path, or run `causeval init`.")
        return given
    found = next((path for name in CONFIG_NAMES if (path := (given or Path()) / name).is_file()), None)
    if given and not found:
        raise UsageError(f"{given}: this folder has no causeval.yaml. Run `causeval init --dir {given}`.")
    return found


def no_config(root: Path | None = None) -> LoadedConfig:
    return LoadedConfig(Config(), root or Path.cwd(), [], {})


def load_config(given: Path | None, trusted: LoadedConfig | None = None) -> LoadedConfig:
    """Load the config.

    With a `trusted` config, sections that leave the machine may read only variables that it names.
    """
    path = find_config(given)
    if path is None:
        return no_config()
    if path.suffix.lower() in (".ts", ".mts", ".js", ".mjs"):
        document = parse_typescript(shown(path), read_text(path).removeprefix(BOM))
    else:
        document = load_document(path)
    variables = _Variables(document, trusted)
    data = variables.expand(document.data or {}, ())
    config = validate(Config, document, data)
    notices = [
        Notice(code="config-key-ignored", message=f"{document.name}: {section}.{key} has no effect. Delete it.")
        for section, key in _WITHOUT_EFFECT
        if isinstance(data.get(section), dict) and key in data[section]
    ]
    loaded = LoadedConfig(config, path.absolute().parent, notices, variables.unset, frozenset(variables.named))
    for choice in filter(None, map(loaded.model, MODEL_SECTIONS)):
        key_variable = None if trusted else choice.settings.api_key_env
        redact.remember(*choice.settings.secrets, os.environ.get(key_variable or "", ""))
    return loaded


@dataclass
class _Variables:
    """Fills in ${NAME} after parsing, so that a variable's value can never add keys."""

    document: Document
    trusted: LoadedConfig | None
    unset: dict[str, dict[str, UsageError]] = field(default_factory=dict)
    named: set[tuple[str, str]] = field(default_factory=set)

    def expand(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item, [*path, key]) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, [*path, index]) for index, item in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value
        section = str(path[0]) if path else ""
        references = [found.groups() for found in _REFERENCE.finditer(value)]
        self.named |= {(section, name) for name, _ in references}
        for name, default in references:
            if default is not None or self._read(section, name):
                continue
            message = f"the variable {name} is not set. Set it, or write ${{{name}:-default}}.{how_to_pass(name)}"
            error = self.document.error(path, message, "no-key" if _CREDENTIAL.search(name) else "no-setting")
            if len(path) >= 2 and section in MODEL_SECTIONS:
                self.unset.setdefault(section, {})[str(path[1])] = error
                return None
            if not self._may_read(section, name):
                return value
            raise error
        return type(value)(_REFERENCE.sub(lambda found: self._read(section, found[1]) or found[2], value))

    def _read(self, section: str, name: str) -> str | None:
        return os.environ.get(name) if self._may_read(section, name) else None

    def _may_read(self, section: str, name: str) -> bool:
        if self.trusted is None or section not in _OUTGOING_SECTIONS:
            return True
        peers = MODEL_SECTIONS if section in MODEL_SECTIONS else (section,)
        return any(name in self.trusted.variables_of(peer) for peer in peers)


def project_root(config: Path | None) -> Path:
    """The folder of the checkout's config, given the value of --config."""
    found = find_config(config)
    return found.absolute().parent if found else Path.cwd()
