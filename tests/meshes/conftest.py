import pytest

from tests.meshes.renderers import PORTS, RENDERERS


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group("meshes")) for name in RENDERERS])
def render(request):
    """In one process, where the oracle's programs are kept."""
    return RENDERERS[request.param]


@pytest.fixture(params=PORTS)
def port(request):
    return PORTS[request.param]
