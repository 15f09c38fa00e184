"""A round of Flower's SecAgg+ without training."""
