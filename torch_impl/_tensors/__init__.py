"""Helpers in plain tensor operations that the front end, the operators and the backends all use."""
