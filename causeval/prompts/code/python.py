"""Translate Python into the nodes of `syntax`, with the standard library's parser."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Literal

from causeval.errors import UsageError
from causeval.model.prompt import Span
from causeval.project.imports import python_module
from causeval.project.parsing import Character, python_tree
from causeval.prompts.code import syntax
from causeval.prompts.code.newer_python import without_newer_syntax
from causeval.prompts.code.reader import CodeReader
from causeval.prompts.code.syntax import NOTHING, Expression, Field, Import, Module
from causeval.prompts.editing import in_double_quotes

_OPENING = re.compile(r"""(?:\s|\\|#[^\r\n]*)*([rRuUfF]*)("{3}|'{3}|"|')""")
_ESCAPE = re.compile(r"\\(?:\r\n|N\{[^}]*\}|U\w{8}|u\w{4}|x\w\w|[0-7]{1,3}|[\r\n\\'\"abfnrtv])")
_PLAIN_FIELD = re.compile(r"\{[^{}\r\n]*\}")
_BRACE_OR_STRING = re.compile(r"""[{}]|("{3}|'{3}).*?\1|"[^"\n]*"|'[^'\n]*'""", re.DOTALL)
_TRIMMERS: dict[str, Literal["strip", "lstrip", "rstrip"]] = {"strip": "strip", "lstrip": "lstrip", "rstrip": "rstrip"}
_DEDENTERS: dict[str, Literal["dedent", "cleandoc"]] = {"dedent": "dedent", "cleandoc": "cleandoc"}


class PythonReader(CodeReader):
    selector_hint = "FILE.py::NAME for a Python string"
    escapes = (str, in_double_quotes, lambda text: in_double_quotes(text).replace("'", "\\'"))
    # These are the positional fields of str.format and of %, and the names of string.Template.
    placeholders = (r"\{\d*\}|(?<![\d%])%s\b", r"\$[a-z_]\w*")
    placeholder_form = "{%s}"

    def parse_module(self, path: str, source: str) -> Module:
        try:
            return _Translator(path, source, source).module()
        except SyntaxError as error:
            with suppress(SyntaxError):
                # Needing the newer syntax counts as an error, so a mutant that adds it to an older file is refused.
                return replace(_Translator(path, source, without_newer_syntax(source)).module(), errors=1)
            raise UsageError(f"{path}:{error.lineno or 1}: not valid Python: {error.msg}.") from None


class _Translator:
    def __init__(self, path: str, source: str, parsed: str) -> None:
        """`parsed` is the text that the parser is given. Its characters have the same offsets as those of `source`."""
        self._path, self._source, self._parsed = path, source, parsed
        self._module = Module()

    def module(self) -> Module:
        self._module.body = self._all(python_tree(self._parsed).body)
        return self._module

    def _all(self, nodes: Iterable[ast.AST]) -> list[Expression]:
        return [self._translate(node) for node in nodes]

    def _translate(self, node: ast.AST) -> Expression:
        locate = partial(self._span, node)
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript() if name := _dotted(node):
                return syntax.NameReference(locate, name)
            case ast.Constant(value=str(value)):
                return syntax.Quoted(locate, value, (), partial(self._decode, node, ()))
            case ast.Constant():
                return syntax.Block(locate, ())
            case ast.Call():
                return self._call(node)
            case ast.JoinedStr():
                values = self._all(part.value for part in node.values if isinstance(part, ast.FormattedValue))
                # The parser gives no reliable position for a literal inside a field, so only a field's names are kept.
                values = [_names_only(value) for value in values]
                rough_text = "".join(
                    str(part.value) if isinstance(part, ast.Constant) else "{}" for part in node.values
                )
                return syntax.Quoted(locate, rough_text, values, partial(self._decode, node, values))
            case ast.BinOp(op=ast.Add()):
                return syntax.Items(locate, self._all(_terms(node)), "")
            case ast.BinOp(op=ast.Mod()):
                return syntax.CallExpression(
                    locate, "format", [self._translate(node.right)], (), self._translate(node.left)
                )
            case ast.List() | ast.Tuple():
                return syntax.Items(locate, self._all(node.elts))
            case ast.Dict():
                keys = [str(key.value) if isinstance(key, ast.Constant) else _dotted(key) for key in node.keys]
                return syntax.CallExpression(locate, "", (), list(zip(keys, self._all(node.values), strict=True)))
            case ast.IfExp():
                return syntax.Alternatives(locate, self._all((node.body, node.orelse)))
            case ast.BoolOp():
                return syntax.Alternatives(locate, self._all(node.values))
            case ast.Await() | ast.Starred():
                return syntax.Alternatives(locate, [self._translate(node.value)])
            case ast.ListComp() | ast.GeneratorExp():
                variables = [variable for loop in node.generators for variable in self._loop_variables(loop)]
                return syntax.Alternatives(
                    locate, variables + self._all([node.elt, *(loop.iter for loop in node.generators)])
                )
            case ast.Lambda():
                return syntax.Definition(locate, "", "function", syntax.Return(locate, self._translate(node.body)))
        return self._statement(node, locate)

    def _statement(self, node: ast.AST, locate: syntax.Locate) -> Expression:
        match node:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() if node.value:
                value = self._translate(node.value)
                names = [
                    _dotted(target) for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
                ]
                return syntax.Block(locate, [syntax.Definition(locate, name, "variable", value) for name in names])
            case ast.For():
                return syntax.Block(locate, self._loop_variables(node) + self._all(ast.iter_child_nodes(node)))
            case ast.Return(value=value_node) if value_node:
                return syntax.Return(locate, self._translate(value_node))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                body = syntax.Block(locate, [*self._parameters(node.args), *self._all(node.body)])
                decorators = [
                    _dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
                    for decorator in node.decorator_list
                ]
                return syntax.Definition(locate, node.name, "function", body, decorators)
            case ast.ClassDef():
                return syntax.Definition(locate, node.name, "class", syntax.Block(locate, self._all(node.body)))
            case ast.Import():
                for alias in node.names:
                    package = alias.name.partition(".")[0]
                    module = python_module(alias.name) if alias.asname else package
                    self._module.imports[alias.asname or package] = Import(module, "")
                return NOTHING
            case ast.ImportFrom():
                module = python_module("." * node.level + (node.module or ""))
                self._module.imports |= {alias.asname or alias.name: Import(module, alias.name) for alias in node.names}
                self._module.starred += [module] * (node.names[0].name == "*")
                return NOTHING
            case ast.Raise() | ast.Assert() | ast.Compare() | ast.expr_context():
                return syntax.Block(locate, ())
        return syntax.Block(locate, self._all(ast.iter_child_nodes(node)))

    def _loop_variables(self, loop: ast.For | ast.comprehension) -> list[Expression]:
        """Define the loop's variable. For a pair such as `key, rule`, only the last name is defined."""
        target = loop.target.elts[-1] if isinstance(loop.target, ast.Tuple) and loop.target.elts else loop.target
        return [syntax.Definition(syntax.nowhere, _dotted(target), "variable", _names_only(self._translate(loop.iter)))]

    def _parameters(self, arguments: ast.arguments) -> Iterator[Expression]:
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
        for parameter, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True):
            value = self._translate(default) if default else NOTHING
            yield syntax.Definition(syntax.nowhere, parameter.arg, "variable", value)

    def _call(self, node: ast.Call) -> Expression:
        locate, function, callee = partial(self._span, node), node.func, _dotted(node.func)
        arguments = self._all(node.args)
        if len(arguments) == 1 and (how := _DEDENTERS.get(callee.rpartition(".")[2])):
            return syntax.Trimmed(locate, arguments[0], how)
        keywords = [(keyword.arg or "", self._translate(keyword.value)) for keyword in node.keywords]
        if not isinstance(function, ast.Attribute):
            return syntax.CallExpression(
                locate, callee, arguments, keywords, None if callee else self._translate(function)
            )
        receiver = self._translate(function.value)
        if function.attr in _TRIMMERS and not arguments:
            return syntax.Trimmed(locate, receiver, _TRIMMERS[function.attr])
        match function.attr, receiver, arguments:
            case "join", syntax.Quoted(values=()), [syntax.Items(items=items, separator=None)]:
                return syntax.Items(locate, items, receiver.rough_text)
            case "join", _, _:
                return syntax.Alternatives(locate, arguments)
        return syntax.CallExpression(locate, callee or function.attr, arguments, keywords, receiver)

    @cached_property
    def _lines(self) -> list[tuple[int, str]]:
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", self._parsed)
        return list(zip(accumulate(map(len, lines), initial=0), lines, strict=False))

    def _span(self, node: Any) -> Span:
        return Span(self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset))

    def _offset(self, line: int, column: int) -> int:
        # The parser counts columns in bytes.
        start, text = self._lines[line - 1]
        return start + len(text.encode()[:column].decode())

    def _decode(self, node: ast.expr, values: Sequence[Expression]) -> list[Character | Field]:
        position, end = self._span(node)
        units: list[Character | Field] = []
        fixed: list[str] = []
        remaining = iter(values)
        while opening := _OPENING.match(self._source, position, end):
            prefix, quote, position = opening[1].lower(), opening[2], opening.end()
            while position < end and not self._source.startswith(quote, position):
                if "f" in prefix and self._source[position] == "{" and self._source[position + 1] != "{":
                    units.append(field := self._field(position, end, next(remaining, NOTHING)))
                    position = field.span.end
                else:
                    characters, position = self._characters(position, prefix)
                    units += characters
                    fixed += [character[0] for character in characters]
            position += len(quote)
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        if position != end or "".join(fixed) != "".join(str(p.value) for p in parts if isinstance(p, ast.Constant)):
            raise UsageError(
                f"{self._path}:{node.lineno}: this f-string has a field that cannot be followed. "
                "Keep to plain {name} fields."
            )
        return units

    def _field(self, start: int, limit: int, value: Expression) -> Field:
        if plain := _PLAIN_FIELD.match(self._source, start):
            return Field(plain[0], Span(*plain.span()), value)
        depth = 0
        for token in _BRACE_OR_STRING.finditer(self._source, start, limit):
            depth += (token[0] == "{") - (token[0] == "}")
            if not depth:
                return Field("", Span(start, token.end()), value)
        return Field("", Span(start, limit), value)

    def _characters(self, start: int, prefix: str) -> tuple[list[Character], int]:
        source, end = self._source, start + 1
        text = source[start]
        if "f" in prefix and source.startswith(("{{", "}}"), start):
            end += 1
        elif "r" in prefix and source.startswith(("\\\\", "\\'", '\\"'), start):
            return [(source[at], at, at + 1) for at in (start, end)], end + 1
        elif "r" not in prefix and (found := _ESCAPE.match(source, start)):
            text, end = "" if found[0][1] in "\r\n" else found[0].encode().decode("unicode_escape"), found.end()
        elif text == "\r":
            text, end = "\n", end + source.startswith("\n", end)
        return [(character, start, end) for character in text], end


def _dotted(node: ast.AST | None) -> str:
    """The dotted name of a variable, an attribute or a subscript. Any other expression gives an empty string."""
    match node:
        case ast.Name():
            return "self" if node.id == "cls" else node.id
        case ast.Attribute() if owner := _dotted(node.value):
            return f"{owner}.{node.attr}"
        case ast.Subscript() if owner := _dotted(node.value):
            return f"{owner}.{node.slice.value!s}" if isinstance(node.slice, ast.Constant) else f"{owner}.*"
    return ""


def _terms(node: ast.expr) -> list[ast.expr]:
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        terms.append(node.right)
        node = node.left
    return [node, *reversed(terms)]


def _names_only(value: Expression) -> Expression:
    match value:
        case syntax.NameReference():
            return value
        case syntax.Trimmed():
            return _names_only(value.inner)
        case syntax.Alternatives(options=parts) | syntax.Items(items=parts):
            return syntax.Alternatives(value.locate, [_names_only(part) for part in parts])
        case syntax.CallExpression():
            receiver = _names_only(value.receiver) if value.receiver else None
            return syntax.CallExpression(
                value.locate, value.callee, [_names_only(argument) for argument in value.arguments], (), receiver
            )
    return NOTHING
