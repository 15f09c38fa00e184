"""The vehicle: trains on its own images, and shares the result through any RSU in reach."""
