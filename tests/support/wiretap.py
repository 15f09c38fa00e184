"""A real service that also writes down every gRPC message that it receives: FILE -- its own arguments."""

import sys
from pathlib import Path

from wayside_services import chunks


def heard(path):
    """(type, bytes) for each message."""
    lines = (line.split(" ") for line in path.read_text().split("\n")[:-1])
    return [(kind, bytes.fromhex(text)) for kind, text in lines]


if __name__ == "__main__":
    import wayside_services.cli.main

    tape, reading = Path(sys.argv[1]).open("w", buffering=1), chunks.reading  # noqa: SIM115

    def tapped(parse):
        def read(wire):
            tape.write(f"{parse.__self__.__name__} {wire.hex()}\n")
            return reading(parse)(wire)

        return read

    chunks.reading = tapped
    sys.argv[1:] = sys.argv[3:]
    wayside_services.cli.main.main()
