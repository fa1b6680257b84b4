"""The `onboard` command. Its modules import heavy libraries only inside their commands."""

import pkgutil
from importlib import import_module

import typer

from onboard.cli import shell


def main() -> None:
    app = typer.Typer(
        help="A follow camera for ArduPilot and PX4 drones.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(__path__):
        if module.name != "shell":
            app.add_typer(import_module(f"{__name__}.{module.name}").app)
    shell.run(app)
