"""A package, so that its fleets stop when its last test ends."""
