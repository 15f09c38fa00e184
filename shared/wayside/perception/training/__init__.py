"""One training loop, for a vehicle in a fleet and for a single machine."""
