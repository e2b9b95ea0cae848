"""Pass placeholders' values to a shell command safely: bash reads them from stdin into variables.

The command is scanned for quotes only to decide how to write each variable's reference. If the scan is wrong, a word
may be split or a variable's name printed, but no value is ever parsed as code.
"""

import re
from dataclasses import dataclass

from causeval.errors import Fault
from causeval.scenarios.names import PLACEHOLDER, Names, is_ours

_HEREDOC = re.compile(r"""<<(?P<tabs>-?)[ \t]*(?P<word>(?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""")
_COMPUTES = re.compile(
    r"""\(\( | \$\[ | \blet\s | \b(?:declare|local|typeset)\s+-\w*i | \[\[\s.*\s-(?:eq|ne|lt|le|gt|ge|v)\s
    | \$\{[\#!]?\w+(?:\[|:(?![-=?+])) | \]\+?=""",
    re.VERBOSE | re.DOTALL,
)
# In arithmetic, bash expands a subscript a second time, so a value such as a[$(command)] runs the command.
_RUNS_IF_COMPUTED = re.compile(r"(?>.*?\w\[).*?(?:\$[({\[]|`|[<>]\()", re.DOTALL)
_INTEGER = re.compile(r"\s*-?\d+\s*")
_UNQUOTED_END = "__END_OF_TEXT__"


@dataclass(frozen=True)
class Script:
    text: str
    stdin: str


def bind(command: str, names: Names) -> Script:
    if not any(is_ours(found["name"]) for found in PLACEHOLDER.finditer(command)):
        return Script(command, "")
    binder = _Binder(command, names)
    body = binder.code()
    if _COMPUTES.search(command) and any(map(_RUNS_IF_COMPUTED.match, binder.values)):
        raise Fault("unsafe-value", "a value holds text that bash would run if this command computed with it")
    reads = "".join(f"IFS= read -rd '' {_variable(index)}; " for index in range(len(binder.values)))
    return Script(reads + body, "".join(f"{value}\0" for value in binder.values))


def _variable(index: int) -> str:
    return f"__value{index}"


class _Binder:
    def __init__(self, text: str, names: Names, values: list[str] | None = None) -> None:
        self.values = [] if values is None else values
        self._text = text
        self._names = names
        self._at = 0
        self._heredocs: list[tuple[str, bool, bool]] = []

    def code(self, closer: str = "") -> str:
        out = ""
        while not self._ends(closer):
            starts_word = not out or out[-1] in " \t\n;&|("
            if reference := self._reference('"{}"'):
                out += reference
            elif starts_word and self._text[self._at] == "#":
                out += self._take(r"[^\n]*")
            elif opener := self._take(r"\$?'"):
                out += opener + self._single_quoted(opener)
            elif self._take('"'):
                out += '"' + self.expanding('"')
            elif starts_word and self._take(r"\(\("):
                out += "((" + self._arithmetic()
            elif self._take(r"\("):
                out += "(" + self.code(")")
            elif self._take("<<<"):
                out += "<<<"
            elif heredoc := _HEREDOC.match(self._text, self._at):
                out += self._open_heredoc(heredoc)
            elif self._take("\n"):
                out += "\n" + self._heredoc_bodies()
            else:
                out += self._nested() or self._take(r"(?s)\\?.")
        return out + self._take(re.escape(closer))

    def expanding(self, closer: str = "") -> str:
        """Rewrite text in which bash expands variables: inside double quotes, or in a here-document."""
        out = ""
        while not self._ends(closer):
            out += self._reference("{}") or self._nested() or self._take(r"(?s)\\?.")
        return out + self._take(re.escape(closer))

    def literal(self) -> str:
        """The body of a quoted here-document, rewritten for an unquoted one."""
        out = ""
        while not self._ends(""):
            text = self._escaped_name() or ("" if self._is_at_name() else self._take("(?s)."))
            out += re.sub(r"[\\$`]", r"\\\g<0>", text) or self._reference("{}")
        return out

    def _single_quoted(self, opener: str) -> str:
        out = ""
        while not self._ends("'"):
            out += self._reference('\'"{}"' + opener) or self._take(r"(?s)\\?." if opener == "$'" else "(?s).")
        return out + self._take("'")

    def _arithmetic(self) -> str:
        out, depth = "", 2
        while depth and not self._ends(""):
            piece = self._reference("{}", is_number=True) or self._nested() or self._take("(?s).")
            depth += (piece == "(") - (piece == ")")
            out += piece
        return out

    def _nested(self) -> str:
        if self._take(r"\$\(\("):
            return "$((" + self._arithmetic()
        if self._take(r"\$\("):
            return "$(" + self.code(")")
        return "`" + self.code("`") if self._take("`") else ""

    def _open_heredoc(self, found: re.Match[str]) -> str:
        self._at = found.end()
        word = re.sub(r"""['"\\]""", "", found["word"])
        is_quoted = word != found["word"]
        self._heredocs.append((word, bool(found["tabs"]), is_quoted))
        return f"<<{found['tabs']}{_UNQUOTED_END}" if is_quoted else found[0]

    def _heredoc_bodies(self) -> str:
        out = ""
        for word, strips_tabs, is_quoted in self._heredocs:
            indent = r"\t*" if strips_tabs else ""
            end = rf"^{indent}{re.escape(word)}$"
            body = _Binder(self._take(rf"(?ms).*?(?={end}|\Z)"), self._names, self.values)
            last = self._take(rf"(?m){end}")
            out += body.literal() + (last and _UNQUOTED_END) if is_quoted else body.expanding() + last
            out += self._take("\n")
        self._heredocs = []
        return out

    def _is_at_name(self) -> re.Match[str] | None:
        found = PLACEHOLDER.match(self._text, self._at)
        return found if found and is_ours(found["name"]) else None

    def _escaped_name(self) -> str:
        found = self._is_at_name()
        if not (found and found["escaped"]):
            return ""
        self._at = found.end()
        return found[0][1:]

    def _reference(self, form: str, is_number: bool = False) -> str:
        if text := self._escaped_name():
            return text
        if not (found := self._is_at_name()):
            return ""
        self._at = found.end()
        value = self._names.value(found["name"])
        if "\0" in value:
            raise Fault("unsafe-value", f"{found[0]} holds a NUL character, which no command can be given")
        if is_number and not _INTEGER.fullmatch(value):
            raise Fault("unsafe-value", f"{found[0]} stands in arithmetic, and is not a whole number")
        self.values.append(value)
        return form.format(f"${{{_variable(len(self.values) - 1)}}}")

    def _ends(self, closer: str) -> bool:
        return self._at >= len(self._text) or (bool(closer) and self._text.startswith(closer, self._at))

    def _take(self, pattern: str) -> str:
        found = re.compile(pattern).match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""
