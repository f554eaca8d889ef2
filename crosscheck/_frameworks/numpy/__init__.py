"""NumPy, and anything else that has no derivatives of its own."""

from crosscheck._frameworks.base import Dialect, Framework

NUMPY = Framework(
    name="numpy",
    aliases=("np", "scipy"),
    dialect=Dialect(
        imports="import numpy as np",
        array='np.array({values}, "{dtype}")',
        strides={
            "transposed": "{name} = np.asfortranarray({name})",
            "sliced": "{name} = np.repeat({name}, 2, -1)[..., ::2]",
        },
    ),
    has_autodiff=False,
    widens=True,
    can_crash=True,
)
