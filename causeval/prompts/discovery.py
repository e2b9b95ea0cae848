"""Which files of a folder are searched for prompts."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from causeval.model.base import Notice
from causeval.project.tree import DEPENDENCY_FOLDERS, own_files
from causeval.prompts.includes import AGENT_FILES
from causeval.prompts.loading import READERS
from causeval.text import first_few

TEXT_SUFFIXES = ".md .mdx .txt .j2 .jinja .jinja2 .njk .hbs .handlebars .mustache .liquid .prompt .tmpl .tpl".split()
_OTHER_FOLDER = re.compile(
    r"(?:__)?(?:tests?|testing|e2e|mocks?|fixtures?|snapshots?|test_?data|cassettes|evals?|evaluations?|benchmarks?"
    r"|(?:.*[_-])?logs|dist|build|coverage|htmlcov|locales?|i18n|translations|migrations)(?:__)?|.*[_-]tests?",
    re.IGNORECASE,
)
_OTHER_FILE = re.compile(
    r"^(?:tests?[_.]|conftest\.|package(?:-lock)?\.json|pnpm-lock|causeval\.|promptfooconfig|openapi|swagger|recordings\.)"
    r"|[._-](?:test|spec|evals?|evalset|stories|min|bundle|d)\.\w+$|^(?:readme|changelog|contributing|licen[cs]e)\b",
    re.IGNORECASE,
)


def is_dependency(path: PurePath) -> bool:
    return not DEPENDENCY_FOLDERS.isdisjoint(path.parts)


def _is_searched(path: Path) -> bool:
    suffix = path.suffix.lower()
    has_reader = suffix in TEXT_SUFFIXES or any(suffix in suffixes for suffixes in READERS)
    return has_reader and not _OTHER_FILE.search(path.name)


def files_to_search(folder: Path) -> list[Path]:
    """The files that may hold prompts, with instructions for coding agents last."""
    found = filter(_is_searched, own_files(folder, _OTHER_FOLDER.fullmatch))
    return sorted(found, key=lambda path: path.name.lower() in AGENT_FILES)


def unread_language_notice(names: Sequence[str]) -> Notice:
    message = (
        f"{first_few(names)} may hold prompts, in a language that causeval cannot read. "
        "To test those, run `causeval verify` with your suite and no prompt: it watches what the suite sends."
    )
    return Notice(code="prompt-unread", message=message)
