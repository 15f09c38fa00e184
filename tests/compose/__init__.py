"""The Compose testbed, against a real Docker engine."""
