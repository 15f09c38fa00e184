"""Whole fleets on one machine: local runs, benchmarks, containers and faults."""
