import typer

app = typer.Typer(help="Fault trees, error certificates and safety cases.", no_args_is_help=True)
