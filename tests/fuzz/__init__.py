"""Fuzzing of the parsers that we wrote: `make fuzz`."""
