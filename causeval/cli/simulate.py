"""simulate."""

import typer

app = typer.Typer(help="Make simulated tools from a real run.", rich_markup_mode=None)
