"""NumPy, and anything else that has no derivatives of its own."""

from crosscheck._frameworks.base import Dialect, Framework

NUMPY = Framework(
    name="numpy",
    aliases=("np", "scipy"),
    dialect=Dialect(
        imports="import numpy as np",
        array='np.array({values}, "{dtype}")',
        strided="view = np.ones({length}, {name}.dtype)[{offset}:]\n"
        "view = np.lib.stride_tricks.as_strided(view, {name}.shape, np.multiply({strides}, view.itemsize))\n"
        "view[...] = {name}\n{name} = view",
    ),
    has_autodiff=False,
    widens=True,
    survives_fork=True,
)
