"""Flower as a peer. These modules run in Wayside's environment, and `app/` in Flower's own."""
