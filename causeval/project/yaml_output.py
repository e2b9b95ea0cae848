"""Write YAML that people can edit, and that every YAML parser reads as the same data."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import yaml

# PyYAML would leave text such as 1e5 without quotes, and other readers take that for a number.
_LOOKS_TYPED = re.compile(r"[-+.\d]+[eE\d.+-]*|(?i:true|false)")


def dump_yaml(data: object, uses_blocks: bool = False, is_inline: Callable[[Any], bool] = lambda _: False) -> str:
    """The data as YAML. Strings stay on one line unless `uses_blocks`, and so do mappings that `is_inline` picks."""

    class Dumper(yaml.SafeDumper):
        def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
            super().increase_indent(flow, indentless=False)

    def represent_text(dumper: Dumper, text: str) -> yaml.Node:
        lines = text.split("\n") if uses_blocks else [text]
        # Only double quotes keep unprintable characters.
        needs_quotes = _LOOKS_TYPED.fullmatch(text) or not all(map(str.isprintable, lines))
        style = '"' if needs_quotes else "|" if "\n" in text.strip() else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_mapping(dumper: Dumper, mapping: dict[str, Any]) -> yaml.Node:
        return dumper.represent_mapping("tag:yaml.org,2002:map", mapping, flow_style=is_inline(mapping))

    Dumper.add_representer(str, represent_text)
    Dumper.add_representer(dict, represent_mapping)
    # Going through JSON leaves only plain types, and no shared object that would be written as an alias.
    return yaml.dump(json.loads(json.dumps(data)), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
