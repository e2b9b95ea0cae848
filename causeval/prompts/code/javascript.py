"""Translate JavaScript and TypeScript into the nodes of `syntax`, with tree-sitter as the parser."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from causeval.model.prompt import Span
from causeval.project.parsing import Character, children_of, javascript_characters, span_of, syntax_tree, text_of
from causeval.prompts.code import syntax
from causeval.prompts.code.reader import CodeReader
from causeval.prompts.code.syntax import NOTHING, Expression, Field, Import, Module
from causeval.prompts.editing import in_double_quotes

if TYPE_CHECKING:
    from tree_sitter import Node

_DEDENTER = re.compile(r"dedent|outdent|stripIndents?|endent|codeBlock")
_TRIMMERS: dict[str, Literal["strip", "lstrip", "rstrip"]] = {
    "trim": "strip",
    "trimStart": "lstrip",
    "trimEnd": "rstrip",
}
_FUNCTIONS = {
    "arrow_function",
    "function_expression",
    "function_declaration",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
}
_WRAPPERS = {
    "parenthesized_expression",
    "as_expression",
    "satisfies_expression",
    "non_null_expression",
    "await_expression",
    "spread_element",
    "jsx_expression",
    "template_substitution",
}
_WITHOUT_VALUES = {
    "type_annotation",
    "type_arguments",
    "type_alias_declaration",
    "interface_declaration",
    "throw_statement",
    "jsx_text",
    "jsx_closing_element",
}


def _in_template(text: str) -> str:
    return re.sub(r"[\\`]|\$(?=\{)", r"\\\g<0>", text)


class JavaScriptReader(CodeReader):
    selector_hint = "FILE.ts::NAME for JavaScript or TypeScript"
    escapes = (str, in_double_quotes, lambda text: in_double_quotes(text).replace("'", "\\'"), _in_template)
    placeholder_form = "${%s}"

    def parse_module(self, path: str, source: str) -> Module:
        return _Translator(source).module(syntax_tree(path, source))


def _count_errors(node: "Node") -> int:
    return (node.is_error or node.is_missing) + sum(_count_errors(child) for child in node.children if child.has_error)


class _Translator:
    def __init__(self, source: str) -> None:
        self._source = source
        self._module = Module()

    def module(self, tree: "Node") -> Module:
        self._module.body, self._module.errors = self._all(children_of(tree)), _count_errors(tree)
        return self._module

    def _all(self, nodes: Iterable["Node | None"]) -> list[Expression]:
        return [self._translate(node) for node in nodes]

    def _text(self, node: "Node | None") -> str:
        return text_of(node, self._source)

    def _key(self, node: "Node | None") -> str:
        return self._text(node).strip("\"'`[]")

    def _translate(self, node: "Node | None") -> Expression:
        if node is None:
            return NOTHING
        kind, locate, child = node.type, partial(span_of, node), node.child_by_field_name
        match kind:
            case "identifier" | "member_expression" | "subscript_expression" if name := self._dotted(node):
                return syntax.NameReference(locate, name)
            case "string" | "template_string":
                return self._quoted(node, is_raw=False)
            case "call_expression" | "new_expression":
                return self._call(node)
            case "object":
                return syntax.CallExpression(locate, "", (), [self._property(part) for part in children_of(node)])
            case "array":
                return syntax.Items(locate, self._all(children_of(node)))
            case "ternary_expression":
                return syntax.Alternatives(locate, self._all((child("consequence"), child("alternative"))))
            case "binary_expression":
                return self._binary(node)
            case "jsx_attribute":
                key, *value = children_of(node)
                return syntax.CallExpression(
                    locate, "", (), [(self._text(key), self._translate(item)) for item in value]
                )
            case _ if kind in _WRAPPERS:
                return self._translate(next(iter(children_of(node)), None))
            case _ if kind in _FUNCTIONS:
                return self._function(node)
        return self._statement(node)

    def _statement(self, node: "Node") -> Expression:
        locate, child = partial(span_of, node), node.child_by_field_name
        match node.type:
            case "variable_declarator" if self._is_require(child("value")):
                self._require(node)
                return NOTHING
            case "variable_declarator" | "public_field_definition" | "field_definition":
                name = self._dotted(child("name") or child("property"))
                return syntax.Definition(locate, name, "variable", self._translate(child("value")))
            case "assignment_expression" | "augmented_assignment_expression":
                name = re.sub(r"^(?:module\.)?exports\b\.?", "", self._dotted(child("left")))
                return syntax.Definition(locate, name, "variable", self._translate(child("right")))
            case "for_in_statement":
                entry = syntax.Definition(
                    locate, self._dotted(child("left")), "variable", self._translate(child("right"))
                )
                return syntax.Block(locate, [entry, self._translate(child("body"))])
            case "return_statement":
                return syntax.Return(locate, syntax.Alternatives(locate, self._all(children_of(node))))
            case "class_declaration" | "abstract_class_declaration" | "class":
                return syntax.Definition(locate, self._text(child("name")), "class", self._translate(child("body")))
            case "import_statement" | "export_statement" if child("source"):
                self._import(node, self._key(child("source")))
                return NOTHING
            case "export_statement" if child("value"):
                return syntax.Definition(locate, "default", "variable", self._translate(child("value")))
            case kind if kind in _WITHOUT_VALUES:
                return NOTHING
        return syntax.Block(locate, self._all(children_of(node)))

    def _dotted(self, node: "Node | None") -> str:
        """The dotted name of a variable, a property or a subscript. Any other expression gives an empty string."""
        if node is None or node.type == "this":
            return "self" if node else ""
        if node.type.endswith("identifier"):
            return self._text(node)
        if node.type not in ("member_expression", "subscript_expression"):
            return ""
        owner, index = self._dotted(node.child_by_field_name("object")), node.child_by_field_name("index")
        key = self._key(index if index and index.type == "string" else node.child_by_field_name("property"))
        return owner and f"{owner}.{key or '*'}"

    def _property(self, node: "Node") -> tuple[str, Expression]:
        if node.type == "pair":
            return self._key(node.child_by_field_name("key")), self._translate(node.child_by_field_name("value"))
        if node.type == "shorthand_property_identifier":
            return self._text(node), syntax.NameReference(partial(span_of, node), self._text(node))
        return "", self._translate(node)

    def _binary(self, node: "Node") -> Expression:
        def operator(inner: "Node") -> str:
            return self._text(inner.child_by_field_name("operator")) if inner.type == "binary_expression" else ""

        locate, first, operands = partial(span_of, node), node, []
        while operator(first) == operator(node):
            first, *_, last = children_of(first)
            operands.append(last)
        operands = [first, *reversed(operands)]
        if operator(node) == "+":
            return syntax.Items(locate, self._all(operands), "")
        if operator(node) in ("&&", "||", "??"):
            return syntax.Alternatives(locate, self._all(operands[-1:] if operator(node) == "&&" else operands))
        return syntax.Block(locate, ())

    def _function(self, node: "Node") -> Expression:
        locate, child = partial(span_of, node), node.child_by_field_name
        body = self._translate(block := child("body"))
        if block and block.type != "statement_block":
            body = syntax.Return(locate, body)
        parameters = [
            parameter for part in (child("parameters"), child("parameter")) for parameter in self._parameters(part)
        ]
        return syntax.Definition(
            locate, self._key(child("name")), "function", syntax.Block(locate, [*parameters, body])
        )

    def _parameters(self, node: "Node | None") -> Iterator[Expression]:
        if node is None:
            return
        child = node.child_by_field_name
        if node.type in ("identifier", "shorthand_property_identifier_pattern"):
            yield syntax.Definition(syntax.nowhere, self._text(node), "variable", NOTHING)
        elif target := child("pattern") or child("left"):
            yield from self._parameters(target)
            if default := child("value") or child("right"):
                name = self._text(target) if not target.named_child_count else ""
                yield syntax.Definition(syntax.nowhere, name, "variable", self._translate(default))
        else:
            yield from (parameter for part in children_of(node) for parameter in self._parameters(part))

    def _call(self, node: "Node") -> Expression:
        locate, child = partial(span_of, node), node.child_by_field_name
        function, listed = child("function") or child("constructor"), child("arguments")
        callee = self._dotted(function)
        if listed and listed.type == "template_string":
            arguments: list[Expression] = [self._quoted(listed, is_raw=callee == "String.raw")]
            if callee == "String.raw":
                return arguments[0]
        else:
            arguments = self._all(children_of(listed))
        if len(arguments) == 1 and _DEDENTER.fullmatch(callee):
            return syntax.Trimmed(locate, arguments[0], "cleandoc")
        if not function or function.type != "member_expression":
            return syntax.CallExpression(locate, callee, arguments, (), None if callee else self._translate(function))
        method = self._text(function.child_by_field_name("property"))
        receiver = self._translate(function.child_by_field_name("object"))
        match method, receiver, arguments:
            case _ if method in _TRIMMERS:
                return syntax.Trimmed(locate, receiver, _TRIMMERS[method])
            case "filter", _, _:
                return receiver
            case "join", syntax.Items(items=items, separator=None), [syntax.Quoted(values=()) as separator]:
                return syntax.Items(locate, items, "".join(character[0] for character in separator.decode()))
        return syntax.CallExpression(locate, callee or method, arguments, (), receiver)

    def _quoted(self, node: "Node", is_raw: bool) -> syntax.Quoted:
        fields = [
            Field("", span_of(child), self._translate(child))
            for child in node.named_children
            if child.type == "template_substitution"
        ]
        is_raw |= bool(node.parent and node.parent.type == "jsx_attribute")
        starts = [node.start_byte + 1, *(field.span.end for field in fields)]
        ends = [*(field.span.start for field in fields), node.end_byte - 1]
        stretches = list(map(Span, starts, ends))

        def decode() -> list[Character | Field]:
            units: list[Character | Field] = []
            for index, stretch in enumerate(stretches):
                units += javascript_characters(self._source, stretch, is_raw)
                units += fields[index : index + 1]
            return units

        rough_text = "{}".join(stretch.of(self._source) for stretch in stretches).replace("\\n", "\n")
        return syntax.Quoted(partial(span_of, node), rough_text, [field.value for field in fields], decode)

    def _import(self, node: "Node", module: str) -> None:
        imports = self._module.imports
        if node.type == "export_statement" and len(children_of(node)) == 1:
            self._module.starred.append(module)
        for part in children_of(node):
            if part.type in ("import_specifier", "export_specifier"):
                name = self._text(part.child_by_field_name("name"))
                imports[self._text(part.child_by_field_name("alias")) or name] = Import(module, name)
            elif part.type == "identifier":
                imports[self._text(part)] = Import(module, "" if node.type.startswith("namespace") else "default")
            elif part.type != "string":
                self._import(part, module)

    def _is_require(self, node: "Node | None") -> bool:
        return node is not None and self._text(node.child_by_field_name("function")) == "require"

    def _require(self, declarator: "Node") -> None:
        module = self._text(declarator.child_by_field_name("value")).removeprefix("require").strip("()\"'` ")
        target = declarator.child_by_field_name("name")
        if not children_of(target):
            self._module.imports[self._text(target)] = Import(module, "")
        for part in children_of(target):
            name, _, alias = self._text(part).partition(":")
            self._module.imports[(alias or name).strip()] = Import(module, name.strip())
