"""The Helm chart: rendered, applied to a real control plane, and its pods run as local processes."""
