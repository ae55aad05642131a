"""Benchmarks. Each prints ratios between things measured in the same run."""
