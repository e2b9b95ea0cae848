"""How simulated tools answer. The keys are Vally's, so they are snake_case."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from causeval.model.base import JsonObject, Written

SHELLS = ("bash", "shell", "powershell")


def _compiles(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern} is not a valid regex: {error}") from None
    return pattern


def _spelled_out(value: Any) -> Any:
    if isinstance(value, list):
        return {"sequence": value}
    # Converted to plain text, so that an unquoted `null` is an output too.
    return {"output": str(value)} if isinstance(value, str) else value


Regex = Annotated[str, AfterValidator(_compiles)]
Shorthand = BeforeValidator(_spelled_out)


class _SnakeCase(Written):
    model_config = ConfigDict(alias_generator=str)


class Result(_SnakeCase):
    output: str | None = None
    is_error: bool = False
    structured_output: JsonObject | None = None

    def _forms(self) -> dict[str, bool]:
        return {"output": self.output is not None or self.structured_output is not None}

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        forms = self._forms()
        given = [name for name, is_given in forms.items() if is_given]
        if not given:
            raise ValueError(f"needs {' or '.join(forms)}")
        if len(given) > 1:
            raise ValueError(f"has both {given[0]} and {given[1]}. Keep one")
        if self.is_error and given != ["output"]:
            raise ValueError(f"is_error belongs beside an output, inside the {given[0]}")
        return self


class Response(Result):
    sequence: list[Annotated[Result, Shorthand]] | None = Field(default=None, min_length=1)
    """One result for each call in turn. The last one repeats."""

    def _forms(self) -> dict[str, bool]:
        return super()._forms() | {"sequence": self.sequence is not None}


class Pattern(Response):
    match: Regex | None = None
    args: dict[str, Regex] = Field(default_factory=dict)
    pattern: Regex | None = None

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.match is None and self.pattern is None and not self.args:
            raise ValueError("needs match, args or pattern. To answer every other call, use default")
        return self


class Override(Response):
    patterns: list[Pattern] | None = Field(default=None, min_length=1)
    default: Annotated[Response, Shorthand] | None = None

    def _forms(self) -> dict[str, bool]:
        return super()._forms() | {"patterns": self.patterns is not None}

    @model_validator(mode="after")
    def _default_follows_patterns(self) -> Self:
        if self.default and not self.patterns:
            raise ValueError("has a default but no patterns. Keep only the output or the sequence")
        return self


class Simulation(_SnakeCase):
    tool_overrides: dict[str, Annotated[Override, Shorthand]] = Field(default_factory=dict)
    max_iterations: int | None = Field(default=None, gt=0)
    """The most replies that the model may give in one run."""

    @model_validator(mode="after")
    def _match_is_for_shells(self) -> Self:
        for name, override in self.tool_overrides.items():
            if name not in SHELLS and any(pattern.match is not None for pattern in override.patterns or ()):
                raise ValueError(f"match is for {', '.join(SHELLS)}. For {name}, use args or pattern")
        return self
