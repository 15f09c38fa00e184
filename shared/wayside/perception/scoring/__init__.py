"""Box and mask scores. Needs no torch."""
