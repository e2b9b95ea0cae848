"""Render a user's template. It runs in a sandbox, and a missing value is an error."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from causeval.errors import Fault
from causeval.model.placeholders import TEMPLATE_TAG

TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".prompty")
TEMPLATE_SYNTAX = re.compile(TEMPLATE_TAG)


class _Unprintable(jinja2.Undefined):
    """A missing value. It is false in a condition, as template authors expect, but printing it is an error."""

    __slots__ = ()
    __str__ = jinja2.Undefined._fail_with_undefined_error


_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=_Unprintable, keep_trailing_newline=True)


@lru_cache(maxsize=256)
def _compile(source: str, partials: tuple[tuple[str, str], ...]) -> jinja2.Template:
    return _ENVIRONMENT.overlay(loader=jinja2.DictLoader(dict(partials))).from_string(source)


def render(source: str, values: Mapping[str, Any], partials: Mapping[str, str] | None = None) -> str:
    """Render a Jinja template, which can include only the templates in `partials`."""
    try:
        return _compile(source, tuple((partials or {}).items())).render(values)
    except Exception as error:  # an expression in a template can raise anything
        raise Fault("template-error", f"the prompt cannot be rendered as a Jinja template: {error}") from None


@lru_cache(maxsize=256)
def variables(source: str) -> frozenset[str]:
    """The names that a template reads; none if it is not valid Jinja."""
    try:
        return frozenset(meta.find_undeclared_variables(_ENVIRONMENT.parse(source)))
    except jinja2.TemplateError:
        return frozenset()


@lru_cache(maxsize=16)
def is_valid(source: str) -> bool:
    try:
        _ENVIRONMENT.parse(source)
    except jinja2.TemplateError:
        return False
    return True
