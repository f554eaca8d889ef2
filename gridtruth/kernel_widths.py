"""The taps that each kernel has along one axis, before antialiasing widens it."""

WIDTHS = {
    "nearest": 1,
    "area": 1,
    "linear": 2,
    "cubic": 4,
    "catmull_rom": 4,
    **{f"spline{degree}": degree + 1 for degree in (2, 3, 4, 5)},
    **{f"lanczos{lobes}": 2 * lobes for lobes in (3, 4, 5)},
}
