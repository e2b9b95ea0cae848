"""The generate and review commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from causeval.cli.flags import with_options
from causeval.cli.printing import can_ask, print_data
from causeval.files import shown
from causeval.project.options import Options
from causeval.reports.screen import Screen

if TYPE_CHECKING:
    from causeval.pipeline.drafts.review import Review


@with_options
def generate(
    options: Options, prove: Annotated[bool, typer.Option(help="Run each draft with and without its rule.")] = True
) -> None:
    """Draft evals for unprotected rules, and prove that they catch the removal."""
    from causeval.authoring.terminal import print_generation
    from causeval.cli.output import Dialogue
    from causeval.pipeline.drafts import generate as job

    dialogue = Dialogue(options)
    # To prove drafts, a team's own suite first runs once, so that its model requests can be seen.
    project = dialogue.open_project(may_run=prove and not options.no_watch)
    with dialogue.progress() as progress:
        done = job.generate(project, options, prove, progress)
    if options.json:
        print_data(done.to_json())
    if not (options.json or options.quiet):
        print_generation(Screen(), done, options.next_command("review"))
    elif done.exit_code:
        Screen(stderr=True).warnings(done.warnings)
    raise typer.Exit(done.exit_code)


@with_options
def review(
    options: Options,
    listing: Annotated[bool, typer.Option("--list", help="Print the drafts that await review.")] = False,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="IDS", help="Ids, with commas between; or proven, or all.")
    ] = None,
    reject: Annotated[
        list[str] | None, typer.Option(metavar="IDS", help="Ids, with commas between; or unproven, or all.")
    ] = None,
) -> None:
    """Accept or reject drafts. In a terminal, with no flag, walk through them."""
    from causeval.authoring.terminal import print_drafts
    from causeval.pipeline.drafts.review import Review
    from causeval.reports.wording import count

    job, screen = Review(options), Screen(stderr=options.json)
    accepted, rejected = job.choose(accept or (), reject or ())
    job.decide(accepted, rejected)
    shows_list = listing or not (accept or reject)
    if not (listing or accept or reject or options.json) and can_ask() and job.waiting():
        accepted, rejected = _ask_about_each_draft(job, screen)
        shows_list = False
    if options.json:
        print_data(job.to_json(accepted, rejected))
        return
    waiting = job.waiting()
    if shows_list and waiting:
        print_drafts(screen, waiting)
        screen.line()
    if accepted:
        screen.line(f"Accepted {count(len(accepted), 'draft')} into {', '.join(map(shown, job.written))}.")
        for hint in job.hints:
            screen.line(hint)
    if rejected:
        screen.line(f"Rejected {count(len(rejected), 'draft')}, which will not be proposed again.")
    if waiting:
        screen.line(f"Awaiting review in {shown(job.path)}: {count(len(waiting), 'draft')}.")
        word = "proven" if any(draft.proof == "proven" for draft in waiting) else "IDS"
        screen.line("Accept: ", (f"{options.next_command('review')} --accept {word}", "cyan"), indent=2)
    elif not (accepted or rejected):
        screen.line("No draft awaits review. Draft some: ", (options.next_command("generate"), "cyan"))
    if accepted:
        screen.line("See what they cover: ", (options.next_command("verify"), "cyan"), indent=2 if waiting else 0)


def _ask_about_each_draft(job: "Review", screen: Screen) -> tuple[list[str], list[str]]:
    """Ask about each draft, and return the accepted and the rejected ids. Each decision is stored at once."""
    from causeval.authoring.terminal import print_draft
    from causeval.model.drafts import HEADING

    decided: dict[str, list[str]] = {"a": [], "r": [], "s": []}
    drafts = job.waiting()
    screen.line((HEADING, "bold yellow"))
    for number, draft in enumerate(drafts, start=1):
        print_draft(screen, draft)
        screen.line()
        answer = ""
        while answer not in (*decided, "q"):
            question = f"({number} of {len(drafts)}) [a]ccept, [r]eject, [s]kip or [q]uit"
            answer = typer.prompt(question, default="s").strip().lower()[:1]
        if answer == "q":
            break
        job.decide([draft.id] if answer == "a" else [], [draft.id] if answer == "r" else [])
        decided[answer].append(draft.id)
    screen.line()
    return decided["a"], decided["r"]


COMMANDS = (generate, review)
