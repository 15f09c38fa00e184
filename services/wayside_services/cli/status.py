"""`wayside status`."""

import time
from typing import Annotated

import typer

from wayside_services.cli import options
from wayside_services.cli.output import JsonFlag, print_json

app = typer.Typer()

_RENEW_WITHIN_DAYS = 30


@app.command(epilog="Example: wayside status --url http://127.0.0.1:8080")
def status(
    url: options.Url = options.DEFAULT_URL,
    token: Annotated[
        str | None, typer.Option(help="Needed beyond loopback; best set as WAYSIDE_TOKEN.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what a running fleet is doing, or what it waits for."""
    from wayside_services.client import Client

    client = Client(url, token)
    state = client.get("/v1/status")
    if as_json:
        print_json(state)
        return
    phase = f", in its {state['phase']} phase" if state["phase"] else ""
    print(f"{state['state'].capitalize()}: {state['reason']}")
    print(f"Round {state['round']}{phase}; {state['rounds_published']} published")
    for title, path, needed in (
        ("RSUs", "rsus", f", {state['threshold']} needed"),
        ("Vehicles", "vehicles", ""),
    ):
        members = [member for member in client.get(f"/v1/{path}") if not member.get("revoked")]
        down = [member["name"] for member in members if not member["alive"]]
        summary = f"{title}: {len(members) - len(down)} of {len(members)} alive{needed}"
        print(summary + (f"; down: {', '.join(down)}" if down else ""))
    if (days := (state["certificate_expires_at"] - time.time()) / 86_400) < _RENEW_WITHIN_DAYS:
        print(f"Certificates expire in {max(days, 0):.0f} days: run `wayside renew`")
