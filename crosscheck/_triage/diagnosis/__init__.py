"""Finds out, by probing, which convention a sampler follows."""
