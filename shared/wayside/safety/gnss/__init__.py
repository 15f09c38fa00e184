"""The case of Ma et al. (2025): an airborne CNN that names the interference on a GNSS signal."""
