import pytest
import torch
from torch.testing import assert_close

from tests.drawing.scenes import KINDS, geometry, painted
from tests.indexing import transforms
from tests.indexing.libraries import each_device, normal
from torch_impl import draw
from torch_impl._backends.portable.drawing import painting

SIZE = (7, 10)


def drawing(kind, **options):
    scene = painted(kind, (2, 2), SIZE)

    def call(lib, *arrays):
        return getattr(lib.draw, kind)(size=SIZE, **dict(zip(scene, arrays, strict=True)), **options)

    return call, list(scene.values())


CALLS = {kind: drawing(kind) for kind in KINDS}
CALLS["lines by area"] = drawing("lines", antialias="area")
CALLS["match_loss"] = (lambda lib, *planes: lib.draw.match_loss(*planes), [normal(2, 4, 5), normal(4, 5)])
each_call = pytest.mark.parametrize(("call", "arrays"), CALLS.values(), ids=CALLS)
pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


@each_device
@each_call
def test_jacobians_match_the_oracle(call, arrays, device):
    transforms.check_jacobians_against_the_oracle(call, arrays, device)


@each_device
@each_call
def test_two_orders_match_finite_differences(call, arrays, device):
    transforms.check_against_finite_differences(call, arrays, device)


@each_device
@each_call
def test_vmap(call, arrays, device):
    transforms.check_vmap(call, arrays, device)


@each_call
def test_off_the_cpu(call, arrays):
    transforms.check_off_the_cpu(call, arrays)


@pytest.mark.parametrize("kind", painting.KINDS)
def test_painting_makes_every_tensor_on_the_device_of_the_shapes(kind):
    jets = 1 + 5 * torch.rand(2, 2, 3, 3 + {"rectangles": 4, "polygons": 6}.get(kind, 5))
    expected = painting.paint_gradient(jets, painting.paint(jets, kind, 1, SIZE), kind)
    with torch.device("meta"):
        found = painting.paint_gradient(jets, painting.paint(jets, kind, 1, SIZE), kind)
    assert_close(found, expected)


@each_call
def test_jax_vmap_and_jit(call, arrays):
    transforms.check_jax_vmap(call, arrays)


@each_device
@each_call
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile(call, arrays, device, backend):
    transforms.check_compile(call, arrays, device, backend)


@pytest.mark.parametrize("modes", ["rrr", "fff", "rfr", "frf", "ffr"])
def test_third_derivative_in_any_nesting(modes):
    def ink(scale):
        """A square of side `scale ** 2`, so the ink is `scale ** 4`."""
        return draw.rectangles(0.3 + scale**2 * torch.tensor([[0.0, 0, 1, 1]]), (5, 5)).sum()

    for mode in modes:
        ink = (torch.func.jacrev if mode == "r" else torch.func.jacfwd)(ink)
    assert_close(ink(torch.tensor(1.5)), torch.tensor(24 * 1.5))


def test_one_compiled_graph_serves_other_shapes_and_counts():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: draw.beziers(x, (20, 30)), backend=backend, fullgraph=True, dynamic=True
    )
    for count in (5, 9):
        controls = torch.tensor(geometry("beziers", (count,), (20, 30), count)["controls"])
        assert_close(compiled(controls), draw.beziers(controls, (20, 30)))
    assert len(graphs) == 1


def test_operators_keep_their_contracts():
    jets = torch.tensor([[[[1, 1, 1, 0.5, 1.2, 3.3, 4.1]]]], requires_grad=True)
    torch.library.opcheck(torch.ops.gridtruth.paint.default, (jets, "rectangles", 1, [5, 6]))
    torch.library.opcheck(
        torch.ops.gridtruth.paint_gradient.default, (jets, torch.rand(1, 1, 5, 6), "rectangles")
    )


@each_device
@pytest.mark.parametrize("kind", KINDS)
def test_modes_of_pytorch_change_nothing(kind, device):
    def render():
        scene = {
            name: torch.tensor(array, device=device).float()
            for name, array in painted(kind, (3,), SIZE).items()
        }
        return getattr(draw, kind)(size=SIZE, **scene)

    expected = render()
    for mode in (torch.inference_mode(), torch.no_grad(), torch.autocast(device, torch.bfloat16)):
        with mode:
            assert_close(render(), expected)
