"""Turns the public functions' arguments into calls of the operators, in differentiable tensor operations."""
