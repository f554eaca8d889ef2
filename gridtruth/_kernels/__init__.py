"""Describes a sampling kernel's work as plain data, for every port that has compiled kernels.

The weight tables are arithmetic. `ref_jax` and `tf_impl` never import this package, so that an error here
cannot reach the implementations that the kernels are compared with.
"""
