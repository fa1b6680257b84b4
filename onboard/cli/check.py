"""`onboard check`: the preflight."""

import json
from typing import Annotated

import typer

app = typer.Typer()

COLOURS = {"pass": "green", "note": "yellow", "fail": "red"}


@app.command()
def check(
    config: Annotated[str, typer.Option(metavar="F", help="A YAML file, or a shipped one's name.")],
    source: Annotated[str | None, typer.Option(metavar="SRC", help="Another camera.")] = None,
    link: Annotated[str | None, typer.Option(metavar="URL", help="Another link.")] = None,
    seconds: Annotated[
        int, typer.Option(min=1, max=600, metavar="S", help="How long to watch the camera.")
    ] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check the camera, link, failsafes and computer before a flight."""
    from onboard.config import load_config

    overrides = {"camera.source": source, "link.url": link}
    settings = load_config(config, {key: value for key, value in overrides.items() if value})

    from onboard.preflight.trial import Trial

    trial = Trial(settings)
    typer.echo("Listening to the camera and the autopilot...", err=True)
    findings = []
    for finding in trial.findings(seconds):
        findings.append(finding)
        if not as_json:
            result = typer.style(finding.result.upper(), COLOURS[finding.result], bold=True)
            typer.echo(f"{result}  {finding.item:<13} {finding.found}")
            if finding.fix:
                typer.echo(f"{'':<20}Fix: {finding.fix}")
    failed = [finding.item for finding in findings if finding.result == "fail"]
    if as_json:
        items = [finding._asdict() for finding in findings]
        typer.echo(json.dumps({"passed": not failed, "items": items}, indent=2))
    else:
        typer.echo(f"\nNot ready: {', '.join(failed)}." if failed else "\nReady.")
    raise typer.Exit(1 if failed else 0)
