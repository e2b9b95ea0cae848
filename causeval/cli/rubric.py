"""rubric."""

import typer

app = typer.Typer(help="Grade answers by rubric.", rich_markup_mode=None)
