"""Planted faults, written without sight of the harness's cases. Each batch module has a `FAULTS`."""
