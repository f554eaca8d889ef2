"""The second of two like calls is replayed from a cache, whatever is forced or recorded."""

import pytest
import torch

import torch_impl
from torch_impl._ops import small_calls

_RANDOM = torch.Generator().manual_seed(0)
IMAGE, GRID = torch.rand(1, 2, 9, 8, generator=_RANDOM), torch.rand(1, 5, 7, 2, generator=_RANDOM) * 2.4 - 1.2

each_function = pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda: torch_impl.sample(IMAGE, GRID * 8, mode="cubic", fill=0.5), id="sample"),
        pytest.param(lambda: torch_impl.grid_sample(IMAGE, GRID, "bicubic"), id="grid_sample"),
    ],
)


@pytest.fixture(autouse=True)
def replayed(monkeypatch):
    """Starts from an empty cache, and lists the backend of each replay."""
    labels, replay = [], small_calls.replay

    def listing(call, image, coords):
        labels.append(call.backend.label(image.device))
        return replay(call, image, coords)

    monkeypatch.setattr(small_calls, "_cache", {})
    monkeypatch.setattr(small_calls, "replay", listing)
    return labels


def recorded(call):
    with torch_impl.record_kernels() as ran:
        return call(), ran


@each_function
def test_each_instruction_set_replays_its_own_kernel_and_records_it(call, replayed):
    names = torch_impl.instruction_sets()
    first = {}
    for name in names:
        with torch_impl.use_backend("cpu", name):
            first[name] = recorded(call)
    assert replayed == []
    for name, (expected, labels) in first.items():
        with torch_impl.use_backend("cpu", name):
            result, ran = recorded(call)
        assert ran == labels == {f"cpu/{name}"}
        assert torch.equal(result, expected) and result.stride() == expected.stride()
    assert replayed == [f"cpu/{name}" for name in names]


@each_function
def test_a_call_cached_before_the_recording_began_is_recorded(call, replayed):
    call()
    _, ran = recorded(call)
    assert [*ran] == replayed == [f"cpu/{torch_impl.instruction_sets()[-1]}"]


@each_function
def test_another_forced_backend_never_gets_the_cached_kernel(call, replayed):
    call()
    with torch_impl.use_backend("portable"):
        assert [recorded(call)[1] for _ in range(2)] == [{"portable"}] * 2
    assert replayed == []


def test_a_forced_backend_still_refuses_what_the_default_served():
    image, point = torch.ones(2, 2, 2, 2), torch.zeros(4)
    assert torch_impl.sample(image, point) == torch_impl.sample(image, point) == 1
    with torch_impl.use_backend("cpu"), pytest.raises(torch_impl.BackendError):
        torch_impl.sample(image, point)


def test_a_list_of_paddings_takes_the_full_route(replayed):
    first, second = (torch_impl.sample(IMAGE, GRID, padding=["wrap", "zeros"]) for _ in range(2))
    assert torch.equal(first, second) and replayed == []


@each_function
def test_a_fault_planted_in_the_replay_shows_in_the_second_call(call, monkeypatch):
    replay = small_calls.replay
    monkeypatch.setattr(small_calls, "replay", lambda *arguments: replay(*arguments) + 1)
    with torch_impl.use_backend("cpu"), torch_impl.record_kernels():
        assert torch.equal(call() + 1, call())


@pytest.mark.parametrize(
    ("image", "coords", "options"),
    [
        (IMAGE, GRID * 8, {}),
        (IMAGE[0, 0], GRID[0] * 8, {"mode": "cubic", "fill": 0.5}),
        (IMAGE[0].permute(1, 2, 0), GRID[0, 0] * 8, {"channels_last": True}),
        (IMAGE.expand(3, -1, -1, -1), GRID * 8, {"padding": "wrap"}),
        (IMAGE.double(), (GRID * 8).half(), {}),
        (IMAGE, GRID * 8, {"mode": "nearest"}),
    ],
)
@pytest.mark.parametrize("wanted", [(True, True), (True, False), (False, True)])
def test_a_replay_has_the_first_calls_derivatives(replayed, image, coords, options, wanted):
    def derivatives():
        inputs = [x.detach().requires_grad_(wants) for x, wants in zip((image, coords), wanted, strict=True)]
        leaves = [x for x in inputs if x.requires_grad]
        values = torch_impl.sample(*inputs, **options)
        loss, stacked = values.square().sum(), torch.stack([values, 2 * values]).detach()
        first = torch.autograd.grad(loss, leaves, retain_graph=True)
        batched = torch.autograd.grad(values, leaves, stacked, retain_graph=True, is_grads_batched=True)
        recorded = torch.autograd.grad(loss, leaves, create_graph=True)
        second = torch.autograd.grad(sum(grad.sum() for grad in recorded), leaves, materialize_grads=True)
        return values, first, batched, second

    expected = derivatives()
    assert replayed == []
    small_calls._cache.clear()
    with torch.inference_mode():
        torch_impl.sample(image, coords, **options)
    torch.testing.assert_close(derivatives(), expected, rtol=0, atol=0)
    assert len(replayed) == 1


def test_a_replay_notices_an_input_that_changed_in_place(replayed):
    image = IMAGE.clone().requires_grad_() * 1
    values = [torch_impl.grid_sample(image, GRID) for _ in range(2)][-1]
    image.zero_()
    assert len(replayed) == 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        values.sum().backward()
