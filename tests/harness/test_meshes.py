"""Level `core` asks a rasterizer for the original's features alone, and `strict` finds faults in the rest."""

import pytest
import torch

import crosscheck
from crosscheck._cases.selection import plan_cases
from torch_impl import soft_rasterize

PLAIN = "soft_rasterize-euclidean_edges-softmax_rgb-prod_alpha-vertex-float64"
ONE_KERNEL = {"dist_func": "hard", "aggr_func_rgb": "hard", "aggr_func_alpha": "hard", "texture": "plain"}


def asked_for(level):
    calls = [case.call() for case in plan_cases("soft_rasterize", level=level, only=ONE_KERNEL).cases]
    return (
        {type(call.args["image_size"]) for call in calls},
        {call.args["textures"].shape[-1] for call in calls},
        {name for call in calls for name in call.kwargs} & {"differentiable_maps", "face_normals"},
    )


def test_only_strict_asks_for_more_than_the_original_has():
    assert asked_for("core") == ({int}, {3}, set())
    assert asked_for("strict") == ({int, tuple}, {1, 3, 5}, {"differentiable_maps", "face_normals"})


def stretched(faces, textures, size, **options):
    """Both sides span -1 to 1."""
    aspect = faces.new_tensor([size[1] / min(size), size[0] / min(size), 1])
    return soft_rasterize(faces * aspect, textures, size, **options)


def always_rgb(faces, textures, size, background_color, **options):
    return soft_rasterize(faces, textures.expand(-1, -1, -1, 3), size, background_color * 3, **options)


def flat_depth(faces, textures, size, **options):
    """The depth's gradient leaves out x and y."""
    along_z = torch.cat([faces[..., :2].detach(), faces[..., 2:]], dim=-1)
    depth = soft_rasterize(along_z, textures, size, **options).depth
    return soft_rasterize(faces, textures, size, **options)._replace(depth=depth)


def constant_normals(*arguments, face_normals=None, **options):
    return soft_rasterize(*arguments, face_normals=face_normals.detach(), **options)


@pytest.mark.slow
@pytest.mark.usefixtures("no_investigation")
@pytest.mark.parametrize(
    ("feature", "faulty", "cause"),
    [
        ("wide", stretched, "wrong output"),
        ("one_channel", always_rgb, "wrong shape"),
        ("differentiable_maps", flat_depth, "wrong gradient of part 1 with respect to face_vertices"),
        ("given_normals", constant_normals, "wrong gradient of part 2 with respect to face_normals"),
    ],
)
def test_a_fault_in_a_feature_is_caught(feature, faulty, cause):
    right, wrong = (
        crosscheck.check(function, like="soft_rasterize", framework="torch", cases=[f"{PLAIN}-{feature}"])
        for function in (soft_rasterize, faulty)
    )
    assert right.passed and wrong.failures[0].mismatch.cause.startswith(cause)
