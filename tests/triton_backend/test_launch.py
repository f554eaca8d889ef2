"""How a compiled kernel is started, with mocks in place of the devices."""

from contextlib import contextmanager
from unittest import mock

import pytest

pytest.importorskip("triton")

from tests.triton_backend.specimens import SPECIMENS, launches
from torch_impl._backends.triton import launch


def test_each_device_loads_its_own_kernel_once_and_is_current_meanwhile():
    (planned,), current, events = launches(SPECIMENS["photo"]), [0], []

    @contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    def build(source):
        events.append(("build", current[-1]))

        def start(*arguments):
            assert len(arguments) == len(source.kernel.arg_names)
            events.append(("start", current[-1]))

        return {planned.grid: start}

    try:
        with (
            mock.patch.object(launch, "build", build),
            mock.patch.multiple("torch.cuda", device=device, current_device=lambda: current[-1]),
        ):
            for index in (0, 1, 1, 0):
                tensor = mock.Mock(device=index, get_device=lambda index=index: index)
                planned(tensor, tensor, tensor, None)
    finally:
        planned._runners.clear()
        launch._compile.cache_clear()
    assert events == [("build", 0), ("start", 0), ("build", 1), ("start", 1), ("start", 1), ("start", 0)], (
        events
    )
    assert current == [0]
