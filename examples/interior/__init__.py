"""Builds furnished rooms from nothing, for the demo and the benchmarks."""
