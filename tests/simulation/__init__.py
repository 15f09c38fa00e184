"""A seeded simulator that drives the protocol's real state machines through faults."""
