"""What every implementation shares: option names, shape rules and error messages, in plain Python.

The only sampling arithmetic here is in `_kernels`, which the oracle never imports, so the oracle and the
ports are free to disagree.
"""

from gridtruth.options import MODES, PADDINGS, Indexing, Mode, Padding

__all__ = ["MODES", "PADDINGS", "Indexing", "Mode", "Padding"]
