"""Lanes as separate, counted curves: DSNet, its post-processing, and TuSimple's format and scorer."""
