"""Finds the convention behind a saved output, where there is no function to probe."""
