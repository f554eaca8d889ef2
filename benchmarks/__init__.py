"""Benchmarks: results are checked first, then contenders are timed interleaved."""
