"""The `onboard` command. Its modules import heavy libraries only inside their commands."""

import pkgutil
from importlib import import_module
from typing import Annotated

import typer

from onboard.cli import shell


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("onboard-follow"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A follow camera for ArduPilot and PX4 drones."""


def main() -> None:
    app = typer.Typer(
        callback=_options,
        context_settings={"max_content_width": 100},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(__path__):
        if module.name != "shell":
            app.add_typer(import_module(f"{__name__}.{module.name}").app)
    shell.run(app)
