"""Give every text in a module a name, and note which other names go into each text.

A text's name depends on the code around it and never on its words, so the name finds the same text in every mutant.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

from causeval.prompts import signs
from causeval.prompts.code import syntax
from causeval.prompts.code.syntax import Expression, Module

_CONSTRUCTORS = ("__init__", "constructor")
_ADDS_TO_RECEIVER = re.compile(r"(.+)\.(?:append|extend|insert|push|unshift)")
_PICKS_FROM_RECEIVER = ("get", "values", "items", "find", "at", "map", "flatMap")
# The keyword arguments of these functions go into the text that they return.
_FILLS_A_TEMPLATE = re.compile(r"format|render|substitute|partial|prompt|template", re.IGNORECASE)
_CONTENT_KEYS = ("content", "text", "parts", "template", "message")
# The arguments of these functions are read by a person or by another program.
_NOT_FOR_MODELS = re.compile(
    r"(?:^|\.)(?:_?log\w*|console|print|input|warnings|re|click|typer|questionary|inquirer|toast|alert|confirm|sql|gql|css|html|add_argument"
    r"|describe|split|startswith|endswith|includes|\w*(?:Error|Exception))(?:\.|$)"
)


class NameUse(NamedTuple):
    """A name that a text is built from, and the scope in which it was written."""

    name: str
    scope: tuple[str, ...]


@dataclass(eq=False)
class CodeText:
    value: Expression
    rough_text: str
    scope: tuple[str, ...]
    is_argument: bool
    """Whether the text is passed to a function, whose result may or may not contain it."""
    selector: str = ""


@dataclass(eq=False)
class Binding:
    """Everything that is assigned to one variable or key, or returned by one function."""

    name: str
    scope: tuple[str, ...]
    role: str | None = None
    """`system` or `user`, if the code states the role."""
    texts: list[CodeText] = field(default_factory=list)
    uses: list[NameUse] = field(default_factory=list)

    @property
    def is_variable(self) -> bool:
        return self.name.count(".") == len(self.scope)


class _Context(NamedTuple):
    path: tuple[str, ...] = ()
    """The name of the value that is being visited."""
    scope: tuple[str, ...] = ()
    """The enclosing functions and classes."""
    owner: tuple[str, ...] = ()
    """The enclosing class."""
    role: str | None = None
    is_assigned: bool = False
    """Whether the value that is being visited is assigned to `path`, alone or as a part of a larger value."""
    is_argument: bool = False


class Outline:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.bindings: dict[str, Binding] = {}
        self._declared: set[str] = set()
        self._owners: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._function_roles: dict[tuple[str, ...], str | None] = {}
        self._walk_all(module.body, _Context())
        self.texts: dict[str, tuple[Binding, CodeText]] = {}
        for name, binding in self.bindings.items():
            for number, text in enumerate(binding.texts, start=1):
                text.selector = name if len(binding.texts) == 1 else f"{name}#{number}"
                self.texts[text.selector] = binding, text

    def text_named(self, selector: str) -> CodeText | None:
        return self.texts[selector][1] if selector in self.texts else self.unnamed.get(selector)

    @cached_property
    def unnamed(self) -> dict[str, CodeText]:
        """The strings that are not assigned to any name, such as docstrings.

        They are numbered within their definition.
        """
        kept = {id(leaf) for _, text in self.texts.values() for leaf in leaves(text.value)}
        found: dict[str, CodeText] = {}
        counts: Counter[tuple[str, ...]] = Counter()
        for literal, scope in _literals(self.module.body, ()):
            if id(literal) not in kept:
                counts[scope] += 1
                selector = ".".join((*scope, f"string#{counts[scope]}"))
                found[selector] = CodeText(literal, literal.rough_text, scope, is_argument=False, selector=selector)
        return found

    def resolve(self, use: NameUse) -> str | None:
        """The full name that a use stands for. None if this module does not define it."""
        if not use.scope and use.name in self.bindings:
            return use.name
        head, _, rest = use.name.partition(".")
        if head == "self":
            return ".".join((*self._owners.get(use.scope, ()), rest)) if rest else None
        for depth in range(len(use.scope), -1, -1):
            if ".".join((*use.scope[:depth], head)) in self._declared:
                return ".".join((*use.scope[:depth], use.name))
        return None

    def named(self, name: str) -> list[Binding]:
        """The bindings that match a name. A * matches any one key, or no key, since the items of a list have none."""
        if "*" not in name:
            return [self.bindings[name]] if name in self.bindings else []
        pattern = re.compile(re.escape(name).replace(r"\.\*", r"(?:\.[^.]+)?"))
        return [binding for key, binding in self.bindings.items() if pattern.fullmatch(key)]

    def entries(self, name: str) -> list[Binding]:
        """The bindings inside the table of this name, at any depth. A function's local variables do not count."""
        table = re.sub(r"(?:\.\*)+$", "", name)
        pattern = re.compile(re.escape(table).replace(r"\.\*", r"(?:\.[^.]+)?") + r"\.")
        return [
            binding
            for key, binding in self.bindings.items()
            if (found := pattern.match(key))
            and len(binding.scope) < found[0].count(".")
            and not signs.is_other_key(key.rpartition(".")[2])
        ]

    def aliases(self, name: str) -> list[NameUse]:
        """The other names for this name. After `role = ROLES[key]`, `role.rules` stands for `ROLES.*.rules`."""
        parts = name.split(".")
        for length in range(len(parts) - 1, 0, -1):
            variable, rest = self.bindings.get(".".join(parts[:length])), ".".join(parts[length:])
            if variable and variable.is_variable:
                return [NameUse(f"{use.name.removesuffix('.*')}.*.{rest}", use.scope) for use in variable.uses]
        return []

    def _walk_all(self, nodes: Sequence[Expression], context: _Context) -> None:
        for node in nodes:
            self._walk(node, context)

    def _walk(self, node: Expression, context: _Context) -> None:
        match node:
            case syntax.NameReference():
                self._use(node.name, context)
            case syntax.Block():
                self._walk_all(node.parts, context._replace(is_assigned=False) if context.is_assigned else context)
            case syntax.CallExpression():
                self._call(node, context)
            case syntax.Definition():
                self._define(node, context)
            case syntax.Return():
                role = self._function_roles.get(context.scope)
                self._walk(node.value, _Context(context.scope, context.scope, context.owner, role, is_assigned=True))
            case syntax.Alternatives():
                self._walk_all(node.options, context)
            case syntax.Items(items=[syntax.Quoted(rough_text=word), content], separator=None) if word in signs.ROLES:
                self._message(signs.ROLES[word], [content], context)
            case _:
                self._text(node, context)

    def _text(self, node: Expression, context: _Context) -> None:
        pieces = list(leaves(node))
        rough_texts = [piece.rough_text for piece in pieces if isinstance(piece, syntax.Quoted)]
        if rough_texts and context.is_assigned:
            is_listed = isinstance(node, syntax.Items) and node.separator is None
            rough_text = ("\n" if is_listed else " ").join(rough_texts)
            self._binding(context).texts.append(CodeText(node, rough_text, context.scope, context.is_argument))
        for piece in pieces:
            self._walk_all(piece.values if isinstance(piece, syntax.Quoted) else [piece], context)

    def _binding(self, context: _Context) -> Binding:
        name = ".".join(context.path) or "default"
        binding = self.bindings.setdefault(name, Binding(name, context.scope))
        binding.role = binding.role or context.role
        return binding

    def _use(self, name: str, context: _Context) -> None:
        if context.is_assigned:
            self._binding(context).uses.append(NameUse(name, context.scope))

    def _define(self, node: syntax.Definition, context: _Context) -> None:
        scope, owner = context.scope, context.owner
        if node.kind == "variable":
            is_attribute = node.name.startswith("self.")
            path = (*owner, node.name.removeprefix("self.")) if is_attribute else (*scope, node.name)
            self._declared.add(".".join(path))
            self._walk(node.value, _Context(path if node.name else scope, scope, owner, is_assigned=bool(node.name)))
            return
        # An anonymous function takes the name of the variable or the key that holds it.
        inner = context.path if context.is_assigned else scope
        if node.name and node.name not in _CONSTRUCTORS:
            inner = (*inner, node.name)
            self._declared.add(".".join(inner))
        owner = inner if node.kind == "class" else owner
        self._owners[inner] = owner
        is_marked = any(signs.is_system_key(decorator.rpartition(".")[2]) for decorator in node.decorators)
        self._function_roles.setdefault(inner, "system" if is_marked else None if node.name else context.role)
        self._walk(node.value, _Context(inner, inner, owner))

    def _call(self, node: syntax.CallExpression, context: _Context) -> None:
        if _NOT_FOR_MODELS.search(node.callee):
            context = _Context(context.scope, context.scope, context.owner)
            self._walk_all(
                [argument for argument in node.arguments if isinstance(argument, syntax.CallExpression)], context
            )
            return
        if role := _role_of(node):
            self._message(
                role, [*node.arguments, *(value for key, value in node.keywords if key in _CONTENT_KEYS)], context
            )
            return
        if isinstance(node.receiver, syntax.NameReference) and node.callee.rpartition(".")[2] in _PICKS_FROM_RECEIVER:
            picked = node.arguments[0] if node.arguments else None
            key = picked.rough_text if isinstance(picked, syntax.Quoted) else "*"
            self._use(f"{node.receiver.name}.{key}", context)
        elif node.receiver:
            self._walk(node.receiver, context)
        if node.callee:
            self._use(node.callee, context)
        if adding := _ADDS_TO_RECEIVER.fullmatch(node.callee):
            for argument in node.arguments:
                self._define(syntax.Definition(node.locate, adding[1], "variable", argument), context)
        elif node.arguments:
            self._arguments(node, context)
        keys = {key for key, _ in node.keywords}
        for key, value in node.keywords:
            path = (*context.path, key) if key else context.path
            role = signs.role_of_key(key, keys)
            if key and context.is_assigned and _FILLS_A_TEMPLATE.search(node.callee.rpartition(".")[2]):
                self._binding(context).uses.append(NameUse(".".join(path), ()))
            inner = _Context(path, context.scope, context.owner, role, is_assigned=bool(key))
            self._walk_all(list(_content_texts(value)) if role else [value], inner)

    def _arguments(self, node: syntax.CallExpression, context: _Context) -> None:
        method = node.callee.rpartition(".")[2]
        for argument in node.arguments:
            is_object = isinstance(argument, syntax.CallExpression) and not argument.callee
            if context.is_assigned or is_object or not method:
                self._walk(argument, context._replace(is_argument=True))
            else:
                # The result is not assigned, so the text is named after the function, as in set_instructions("...").
                self._walk(argument, context._replace(path=(*context.path, method), is_assigned=True, is_argument=True))

    def _message(self, role: str, contents: Sequence[Expression], context: _Context) -> None:
        if role == "assistant":
            return
        inner = _Context((*context.path, role), context.scope, context.owner, role, is_assigned=True)
        for content in contents:
            self._walk_all(list(_content_texts(content)), inner)


def _literals(node: object, scope: tuple[str, ...]) -> Iterator[tuple[syntax.Quoted, tuple[str, ...]]]:
    if isinstance(node, syntax.Quoted):
        yield node, scope
    if isinstance(node, syntax.Definition) and node.name:
        scope = (*scope, node.name)
    if isinstance(node, Expression):
        node = [getattr(node, part.name) for part in fields(node)]
    for part in node if isinstance(node, list | tuple) else ():
        yield from _literals(part, scope)


def _role_of(node: syntax.CallExpression) -> str | None:
    """The role of a chat message, whether it is written as a dictionary or as a class."""
    for key, value in node.keywords:
        if key == "role" and isinstance(value, syntax.Quoted | syntax.NameReference):
            word = value.rough_text if isinstance(value, syntax.Quoted) else value.name.removesuffix(".value")
            if role := signs.ROLES.get(word.rpartition(".")[2].lower()):
                return role
    return signs.role_of_class(node.callee)


def _content_texts(content: Expression) -> Iterator[Expression]:
    """The texts of a message's content, which may be a list of parts that each have a type and a text."""
    match content:
        case syntax.Items(separator=None) if any(getattr(item, "keywords", ()) for item in content.items):
            yield from (text for item in content.items for text in _content_texts(item))
        case syntax.CallExpression(receiver=None) if texts := [
            value for key, value in content.keywords if key in ("text", "content")
        ]:
            yield from texts
        case _:
            yield content


def leaves(node: Expression) -> Iterator[Expression]:
    """The literals and the computed parts of an expression that only joins or trims them."""
    match node:
        case syntax.Items(items=[syntax.Quoted(rough_text=word), _], separator=None) if word in signs.ROLES:
            # A pair such as ("system", text) is a chat message, so its two items are not joined into one text.
            yield node
        case syntax.Items():
            yield from (leaf for item in node.items for leaf in leaves(item))
        case syntax.Trimmed():
            yield from leaves(node.inner)
        case _:
            yield node
