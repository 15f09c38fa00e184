"""`wayside bench`."""

from typing import Annotated, Literal

import typer

from wayside_services.cli import options
from wayside_services.cli.output import JsonFlag, print_json, progress_bar

app = typer.Typer(help="Measure Wayside.", epilog="Example: wayside bench round", no_args_is_help=True)


@app.command("round", epilog="Example: wayside bench round --vehicles 20 --params 3450000 --json")
def one_round(
    vehicles: options.Vehicles = 5,
    params: Annotated[int, typer.Option(min=1, help="The model's size, in float32 values.")] = 3_450_000,
    rsus: options.Rsus = 5,
    threshold: options.Threshold = 3,
    selection: Annotated[
        Literal["hybrid", "all"], typer.Option(help="Hybrid scoring, or FedAvg with the norm check alone.")
    ] = "hybrid",
    warm_ups: Annotated[
        int, typer.Option(min=1, help="Rounds before the measured one. After two, hybrid rounds have judges.")
    ] = 1,
    processes: Annotated[
        int | None,
        typer.Option(min=1, help="How many processes the vehicles share; by default one a core, or five."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """One round after a warm-up, with real processes and TLS and no training.

    CPU time is per vehicle and for the busiest RSU, transport included. Every vehicle is invited.
    """
    from wayside_services.testbed.bench import Workload, bench_round

    with progress_bar("Benchmark") as progress:
        figures = bench_round(
            Workload(vehicles, params, rsus, threshold, selection, processes), warm_ups, progress
        )
    if as_json:
        print_json(figures)
    else:
        print("\n".join(f"{name:<18}{value}" for name, value in figures.items()))
