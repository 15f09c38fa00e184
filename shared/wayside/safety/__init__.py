"""Error certificates, fault trees, and the safety case that joins them."""
