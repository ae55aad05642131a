"""Execution environments: where handlers run, and what they see there."""
