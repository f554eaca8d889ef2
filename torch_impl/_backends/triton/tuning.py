"""Holds the settings that only a GPU can decide. `make gpu-sweep` times others, and prints the best."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Says how a sampling kernel shares out its work. Each number is a power of two.

    No setting changes a result, beyond the order of a sum.
    """

    warps: int = 8  # in a program
    points_per_thread: int = 1  # where the taps are few enough to stay in registers
    row: int = 16  # a box takes this many points along the last axis before it grows along the others
    channels_per_step: int = 1  # the forward kernel reads this many of a lane's channels before it stores any
    lane_bytes: int = 32  # of a channels-last pixel, which a point's lanes read together
    busy_threads: int = 2**18  # a call with fewer points than this gives them several lanes
    few_points: int = 2**15  # calls with fewer points than this share a kernel across shapes and strides

    @property
    def threads(self) -> int:
        return 32 * self.warps


# These come from counting registers and instructions. No GPU has timed them yet.
FORWARD = Tuning()
BACKWARD = Tuning()
