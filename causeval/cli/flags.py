"""Turn the fields of `Options` into typer's parameters."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from causeval.model.choices import FailOn
from causeval.project.flag import FlaggedField, flagged_fields
from causeval.project.options import Options


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every flag in `Options` that lists it. The command receives them as its first parameter."""
    fields = list(flagged_fields(Options, command.__name__))
    _, *parameters = inspect.signature(command).parameters.values()
    for field in fields:
        annotation = Annotated[_parsed_type(field), _parameter(field)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
        )

    def parsed(**given: Any) -> None:
        options = Options(**{field.name: given.pop(field.name) for field in fields})
        command(options, **given)

    parsed.__name__, parsed.__doc__ = command.__name__, command.__doc__
    parsed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    parsed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return parsed


def _parsed_type(field: FlaggedField) -> Any:
    """The type that typer parses for a field. A Python caller's path becomes text, and a sequence a repeated flag."""
    members = get_args(field.type)
    if field.flag.choices:
        return field.flag.choices | None
    if any(get_origin(member) is Sequence for member in members):
        return list[int] | None if int in members else list[str] | None
    return str | None if str in members else field.type


def _parameter(field: FlaggedField) -> Any:
    flag = field.flag
    shown: dict[str, Any] = {"metavar": flag.metavar, "help": flag.help, "show_default": field.default is not None}
    if flag.is_argument:
        return Argument(**shown)
    name = field.long_name
    # A switch whose default is not False gets a --no- form too.
    if bool in (field.type, *get_args(field.type)) and field.default is not False:
        name += f"/--no-{name.removeprefix('--')}"
    return Option(*filter(None, (flag.short, name)), case_sensitive=not flag.choices, **shown)


# Commands that take no `Options` borrow these flags from verify.
_OF_VERIFY = {field.name: _parameter(field) for field in flagged_fields(Options, "verify")}
ConfigFile = Annotated[str | None, _OF_VERIFY["config"]]
BaseUrl = Annotated[str | None, _OF_VERIFY["base_url"]]
RecordingFile = Annotated[str | None, _OF_VERIFY["record"]]
Gate = Annotated[FailOn | None, _OF_VERIFY["fail_on"]]
Out = Annotated[str | None, _OF_VERIFY["out"]]
All = Annotated[bool, _OF_VERIFY["all"]]
Quiet = Annotated[bool, _OF_VERIFY["quiet"]]
AsJson = Annotated[bool, _OF_VERIFY["json"]]
