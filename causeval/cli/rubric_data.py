"""The rubric commands that make datasets and labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from causeval.cli import rubric_flags as own
from causeval.cli.printing import deliver, warn
from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown, write_text
from causeval.reports.screen import Screen


def init(folder: Annotated[str, Argument(metavar="[DIR]", help="Where to put it.")] = ".") -> None:
    """Write a starter config, rubrics, dataset and fixtures. Files that exist are kept."""
    from causeval.rubrics.starter import starter_files

    screen = Screen()
    for name, text in starter_files().items():
        path = Path(folder, name)
        if is_new := not (path.exists() or path.is_symlink()):
            write_text(path, text)
        screen.line(f"{'Wrote' if is_new else 'Kept'} {shown(path)}")
    screen.heading(f"Next{'' if folder == '.' else f', in {folder}'}: causeval rubric run --mode fixture --html")


def capture(
    traces: Annotated[str, Argument(metavar="FILE", help="An export, as JSON Lines or JSON.")],
    out: Annotated[
        str | None, Option("--out", "--output", "-o", metavar="FILE", help="Where to write. Default: stdout.")
    ] = None,
    form: Annotated[
        str,
        Option("--format", "-f", metavar="NAME", help="A format such as chat, otel, langfuse, langwatch or generic."),
    ] = "auto",
    paths: Annotated[
        list[str] | None, Option("--map", metavar="FIELD=PATH", help="For generic: a field's dotted path. Repeatable.")
    ] = None,
    policy_file: Annotated[
        str | None, Option(metavar="FILE", help="Every case's policy. Default: its first system message.")
    ] = None,
    metadata_fields: Annotated[str, Option(metavar="PATHS", help="Dotted paths to keep, with commas between.")] = "",
    id_prefix: Annotated[str, Option(metavar="TEXT", help="For records that have no id.")] = "imported",
    tool_status_heuristic: Annotated[
        bool, Option(help="Where the export gives no status, read it from the tool's output, or drop the event.")
    ] = True,
    limit: own.Limit = None,
    evals: Annotated[bool, Option("--evals", help="Write causeval evals. Default when --out is a YAML file.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the output file if it exists.")] = False,
) -> None:
    """Turn OpenAI chat, OpenTelemetry, Langfuse, LangWatch or other exports into cases or evals."""
    from causeval.project.dot_env import remember_secrets
    from causeval.reports.wording import count
    from causeval.rubrics.capture import CaptureOptions, capture_file, evals_text
    from causeval.rubrics.stored import json_line

    remember_secrets()
    refuse_to_replace(out, traces)
    policy = read_text(Path(policy_file)).removeprefix(BOM).replace("\r\n", "\n") if policy_file else None
    kept = [path.strip() for path in metadata_fields.split(",") if path.strip()]
    found = capture_file(
        Path(traces), CaptureOptions(form.lower(), paths or (), policy, kept, id_prefix, tool_status_heuristic)
    )
    cases, screen = found.cases[:limit], Screen(stderr=out in (None, "-"))
    for problem in found.problems[:20]:
        warn(problem)
    if not cases:
        raise UsageError(f"{traces}: no record has a user message and an answer, read as {found.form}. Check --format.")
    suffix = Path(out or "").suffix.lower()
    text = evals_text(cases, suffix) if evals or suffix in (".yaml", ".yml") else "".join(map(json_line, cases))
    _refuse_to_overwrite(out, text, force)
    with_tools = sum(bool(case.tool_events) for case in cases)
    screen.line(
        f"Captured {count(len(cases), 'case')} from {count(found.records, f'{found.form} record')} "
        f"({found.records - len(found.cases)} skipped, {with_tools} with tool events)"
    )
    deliver(text, out or "-")


def review(
    run_file: own.RunFile,
    labels: Annotated[str, Option("--labels", "-l", metavar="FILE", help="The file that your labels are added to.")],
    dataset: own.Dataset = None,
    statuses: Annotated[str, Option(metavar="LIST", help="Which results to walk, as in review,fail.")] = "review",
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Stored with each label.")] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Stop after N checks.")] = None,
) -> None:
    """Label uncertain results one by one. Each label is saved as it is given."""
    from causeval.rubrics.labelling import walk

    walk(Path(run_file), Path(labels), dataset, statuses, reviewer, limit)


def labels(
    dataset: Annotated[str, Argument(metavar="DATASET", help="Cases with `expected` entries.")],
    out: Annotated[
        str | None, Option("--out", "--output", "-o", metavar="FILE", help="Where to write. Default: stdout.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the output file if it exists.")] = False,
) -> None:
    """Copy the labels that a dataset carries into a labels file."""
    from causeval.rubrics.stored import embedded_labels, json_line, load_cases

    refuse_to_replace(out, dataset)
    text = "".join(map(json_line, embedded_labels(load_cases(Path(dataset)))))
    _refuse_to_overwrite(out, text, force)
    deliver(text, out or "-")


def refuse_to_replace(out: str | None, *inputs: str) -> None:
    if out and Path(out).resolve() in (Path(input_path).resolve() for input_path in inputs):
        raise UsageError(f"{out} is an input of this command. Write to another file.")


def _refuse_to_overwrite(out: str | None, text: str, force: bool) -> None:
    """Refuse to overwrite a file that holds something else, since datasets and labels are people's own work."""
    if out and not force and Path(out).is_file() and Path(out).read_bytes() not in (b"", text.encode(errors="replace")):
        raise UsageError(f"{out} exists and holds something else. Write to another file, or add --force.")
