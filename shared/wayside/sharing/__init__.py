"""Shamir sharing from one upload, fixed point and sketches: arrays in, arrays out."""
