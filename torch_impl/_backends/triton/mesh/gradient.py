"""The backward kernel sums its tile again, then goes through the faces once more for their gradients.

`grad_v` is the derivative of the loss with respect to `v`.
"""

import triton
import triton.language as tl

from torch_impl._backends.triton.launch import device_function
from torch_impl._backends.triton.mesh.fragment import (
    Coverage,
    Scene,
    Surface,
    color_column,
    constant,
    cover,
    probability,
    shade,
)
from torch_impl._backends.triton.mesh.tile import find_tile, next_faces, picture_offset, sum_tile


@device_function
def _add(target: tl.tensor, values: tl.tensor, wanted: tl.tensor) -> None:
    total = tl.sum(values, 1, keep_dims=True)
    tl.atomic_add(target, total, wanted & (total != 0), sem="relaxed")


@device_function
def _add_texture(
    scene: Scene,
    target: tl.tensor,
    surface: Surface,
    grad_color: tl.tuple,
    wanted: tl.tensor,
    VARIANT: tl.constexpr,
) -> None:
    for channel in tl.static_range(VARIANT.channels):
        place, values = target + color_column(scene, 0, channel), grad_color[channel]
        if VARIANT.texture == "vertex":
            for k in tl.static_range(3):
                _add(place + scene.channels * k, values * surface.c[k], wanted)
        elif VARIANT.texture == "plain":
            _add(place, values, wanted)
        elif VARIANT.deterministic:
            texel = tl.full((), 0, tl.int64)
            while texel < scene.side * scene.side:
                _add(place + scene.channels * texel, tl.where(surface.texel == texel, values, 0.0), wanted)
                texel += 1
        else:
            tl.atomic_add(
                place + scene.channels * surface.texel.to(tl.int64),
                values,
                wanted & (values != 0),
                sem="relaxed",
            )


@device_function
def _grad_barycentrics(
    scene: Scene,
    row: tl.tensor,
    coverage: Coverage,
    surface: Surface,
    grad_color: tl.tuple,
    grad_depth: tl.tensor,
    weighs: tl.tensor,
    VARIANT: tl.constexpr,
) -> tl.tuple:
    """Returns the gradient that reaches the barycentrics through the colour and the depth."""
    depth = tl.where(weighs, surface.depth, 0.0)
    grad_c: tl.tuple = ()
    for k in tl.static_range(3):
        # Adding the same to all three changes nothing, and 1 makes them small.
        own = grad_depth * (depth * (1.0 - depth * surface.inverse_z[k]))
        if VARIANT.texture == "vertex":
            for channel in tl.static_range(VARIANT.channels):
                own += grad_color[channel] * tl.load(row + color_column(scene, k, channel))
        grad_c += (own,)
    mean = grad_c[0] * surface.c[0] + grad_c[1] * surface.c[1] + grad_c[2] * surface.c[2]
    grad_w: tl.tuple = ()
    for k in tl.static_range(3):
        unclamped = weighs & (coverage.w[k] >= 0) & (coverage.w[k] <= 1)
        grad_w += (tl.where(unclamped, (grad_c[k] - mean) * surface.inverse_total, 0.0),)
    return grad_w


@device_function
def _add_positions(
    target: tl.tensor,
    coverage: Coverage,
    grad_w: tl.tuple,
    twice_grad_s: tl.tensor,
    wanted: tl.tensor,
    VARIANT: tl.constexpr,
) -> None:
    dx, dy, ex, ey = coverage.dx, coverage.dy, coverage.ex, coverage.ey
    first = coverage.measures[0] == coverage.least
    second = ~first & (coverage.measures[1] == coverage.least)
    is_least = first & coverage.live, second & coverage.live, ~first & ~second & coverage.live
    # w is a cross product over the area.
    grad_area = tl.zeros_like(twice_grad_s)
    grad_cross: tl.tuple = ()
    for k in tl.static_range(3):
        own = grad_w[k]
        if VARIANT.distance == "barycentric":
            own += tl.where(is_least[k], twice_grad_s * tl.abs(coverage.least), 0.0)
        grad_cross += (own * coverage.inverse_area,)
        grad_area -= tl.where(own != 0, grad_cross[k] * coverage.w[k], 0.0)
    for k in tl.static_range(3):
        ahead, behind = grad_cross[(k + 1) % 3], grad_cross[(k + 2) % 3]
        grad_x = behind * dy[(k + 1) % 3] - ahead * dy[(k + 2) % 3] - grad_area * ey[(k + 1) % 3]
        grad_y = ahead * dx[(k + 2) % 3] - behind * dx[(k + 1) % 3] + grad_area * ex[(k + 1) % 3]
        if VARIANT.distance == "euclidean":
            # Two edges meet at this vertex. The nearest point's sliding along one changes nothing.
            pull = tl.where(coverage.covers, twice_grad_s, -twice_grad_s)
            for edge in tl.static_range(3):
                if edge != (k + 1) % 3:
                    share = coverage.shares[edge]
                    amount = tl.where(is_least[edge], pull * (1.0 - share if edge == k else share), 0.0)
                    grad_x += amount * (dx[edge] + share * ex[edge])
                    grad_y += amount * (dy[edge] + share * ey[edge])
        _add(target + 3 * k, grad_x, wanted)
        _add(target + 3 * k + 1, grad_y, wanted)


@triton.jit
def rasterize_gradient_kernel(
    gradient: tl.tensor,
    weights: tl.tensor,
    constants: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    faces: tl.tensor,
    entries: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tuple,
    VARIANT: tl.constexpr,
) -> None:
    """`gradient` starts at 0, and has a row per face; or per entry, if the sums must be deterministic."""
    scene, tile = find_tile(constants, rows, cols, faces, entries, starts, sizes)
    if tile.first == tile.stop:
        return
    sums = sum_tile(scene, tile, VARIANT)
    gain = constant(scene, "depth_gain", VARIANT)
    incoming: tl.tuple = ()
    for channel in tl.static_range(VARIANT.channels):
        offset = picture_offset(scene, tile, scene.first_channel + channel)
        incoming += (tl.load(weights + offset, tile.on_image, other=0) / sums.total,)
    # The launches' gradients add up, so only the first has that of alpha.
    has_alpha = tile.on_image & (scene.first_channel == 0) & (VARIANT.alpha != "hard")
    grad_alpha = tl.load(weights + picture_offset(scene, tile, scene.channels), has_alpha, other=0)
    grad_alpha = (
        grad_alpha * tl.exp(sums.alpha)
        if VARIANT.alpha == "prod"
        else grad_alpha / scene.face_count.to(grad_alpha.dtype)
    )

    start = tile.first
    while start < tile.stop:
        entry, face, wanted = next_faces(tile, start, VARIANT)
        row = faces + face * scene.columns
        target = gradient + (entry if VARIANT.deterministic else face) * scene.columns
        coverage = cover(scene, row, wanted, VARIANT)
        yes, no, log_yes, _ = probability(coverage.logit)
        surface = shade(scene, row, coverage, VARIANT)
        if VARIANT.hard_rgb:
            weight = (entry - tile.first == sums.winner).to(yes.dtype)
        else:
            exponent = (sums.nearest - surface.depth) * gain + log_yes - sums.peak
            weight = tl.where(surface.eligible, tl.exp(tl.minimum(exponent, 0.0)), 0.0)
        weighs = weight > 0
        grad_color: tl.tuple = ()
        for i in tl.static_range(VARIANT.channels):
            grad_color += (tl.where(weighs, incoming[i] * weight, 0.0),)
        _add_texture(scene, target, surface, grad_color, wanted, VARIANT)

        grad_exponent = tl.zeros_like(weight)
        if not VARIANT.hard_rgb:
            for i in tl.static_range(VARIANT.channels):
                grad_exponent += tl.where(weighs, grad_color[i] * (surface.color[i] - sums.colors[i]), 0.0)
            for k in tl.static_range(3):
                ratio = tl.where(weighs, surface.depth, 0.0) * surface.inverse_z[k]
                _add(target + 3 * k + 2, -gain * grad_exponent * (ratio * ratio * surface.c[k]), wanted)
        grad_w = _grad_barycentrics(
            scene, row, coverage, surface, grad_color, -gain * grad_exponent, weighs, VARIANT
        )
        grad_logit = grad_alpha * (yes * no if VARIANT.alpha == "sum" else yes) + grad_exponent * no
        _add_positions(
            target,
            coverage,
            grad_w,
            grad_logit * (2 * constant(scene, "edge_gain", VARIANT)),
            wanted,
            VARIANT,
        )
        start += VARIANT.faces
