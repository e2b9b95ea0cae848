"""Flags that the rubric commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

RubricConfigFile = Annotated[str | None, Option("-c", "--config", metavar="FILE", help="Default: ./jeval.config.json.")]
Dataset = Annotated[str | None, Option("-d", "--dataset", metavar="FILE", help="The cases, as JSON Lines.")]
Rubrics = Annotated[str | None, Option("-r", "--rubrics", metavar="FILE", help="The rubrics, as a JSON array.")]
Limit = Annotated[int | None, Option("--limit", metavar="N", min=1, help="Take the first N cases only.")]
Mode = Annotated[
    Literal["fixture", "live"] | None,
    Option("--mode", "-m", case_sensitive=False, help="fixture: simulated answers. live: a real judge."),
]
JudgeType = Annotated[
    Literal["typesafe", "jev", "openai", "anthropic", "ollama", "compatible", "local", "fixture"] | None,
    Option(
        "--provider",
        metavar="TYPE",
        case_sensitive=False,
        help="The judge: typesafe, openai, anthropic, ollama, compatible, local or fixture (replay). "
        "Default: typesafe if TYPESAFE_API_KEY is set, else as in causeval.yaml.",
    ),
]
Model = Annotated[str | None, Option("--model", metavar="NAME", help="The judge's model.")]
Samples = Annotated[
    int | None, Option("--samples", metavar="N", help="How often to ask a model that gives no logprobs. Default: 5.")
]
RunFile = Annotated[str, Argument(metavar="RUN", help="A run file.")]
