"""Fault trees: reading, exact quantification on decision diagrams, and drawing. Needs no torch."""
