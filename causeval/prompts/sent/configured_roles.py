"""The config's `roles`, which set a text's role when causeval cannot tell it from how the text is used."""

from collections.abc import Mapping, Sequence

from wcmatch import glob

from causeval.model.choices import TextRole
from causeval.model.prompt import SEPARATOR, PromptFile, split_name
from causeval.prompts.loading import parse_prompt


def keys_for(roles: Mapping[str, TextRole], path: str, selector: str | None) -> list[str]:
    """The keys that match a text, the most specific first. With no selector, they may match any text in the file."""
    keys = [key for key in roles if _matches(key, path, selector)]
    return sorted(keys, key=lambda key: (SEPARATOR in key, "*" not in key, len(key)), reverse=True)


def _matches(key: str, path: str, selector: str | None) -> bool:
    pattern, name = split_name(key.removeprefix("./"))
    is_in_folder = path.startswith(f"{pattern.rstrip('/')}/")
    if not (pattern == path or is_in_folder or glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB)):
        return False
    return selector is None or name in ("", selector) or selector.startswith((f"{name}.", f"{name}#"))


def without_other_roles(files: Sequence[PromptFile], roles: Mapping[str, TextRole]) -> list[PromptFile]:
    kept = []
    for file in files:
        selectors = list(dict.fromkeys(passage.selector for passage in file.passages))
        own = [
            selector
            for selector in selectors
            if all(roles[key] == "application" for key in keys_for(roles, file.path, selector)[:1])
        ]
        if own:
            kept.append(file if own == selectors else parse_prompt(SEPARATOR.join([file.path, *own]), file.text))
    return kept
