"""The real vehicle service around a SteadyTrainer: FOLDER SECONDS FACTOR SOURCE."""

import sys
from pathlib import Path

from tests.support.model import SteadyTrainer
from wayside.protocol.worker import Worker
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.runtime import exit_with_parent
from wayside_services.vehicle.service import serve_vehicle

if __name__ == "__main__":
    path, seconds, factor, source = sys.argv[1:]
    exit_with_parent()
    member = load_member(folder := MemberFolder(Path(path)), "vehicle")
    serve_vehicle(folder, Worker(member, SteadyTrainer(member.name, float(seconds), float(factor))), source)
