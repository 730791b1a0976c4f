"""Seeded writers of synthetic inputs, for the demo and the benchmarks."""
