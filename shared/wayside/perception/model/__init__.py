"""The network, its ImageNet start and its file."""
