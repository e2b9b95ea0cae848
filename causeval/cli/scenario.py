"""scenario."""

import typer

app = typer.Typer(help="Run scenarios against a program.", rich_markup_mode=None)
