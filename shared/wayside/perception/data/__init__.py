"""Labelled frames, read from folders or generated. Needs no torch."""
