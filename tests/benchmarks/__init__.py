"""Measurements, run by `python -m tests.benchmarks`. None of this is a test."""
