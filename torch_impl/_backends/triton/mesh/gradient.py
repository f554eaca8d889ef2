"""The backward kernel. It sums its tile again, then goes through the faces once more for their gradients.

`by_v` is the derivative of the loss by `v`.
"""

import triton
import triton.language as tl

from torch_impl._backends.triton.launch import device_function
from torch_impl._backends.triton.mesh.fragment import (
    GEOMETRY,
    Coverage,
    Scene,
    Surface,
    constant,
    cover,
    probability,
    shade,
)
from torch_impl._backends.triton.mesh.tile import locate, next_faces, sum_tile


@device_function
def _add(target: tl.tensor, values: tl.tensor, wanted: tl.tensor) -> None:
    total = tl.sum(values, 1, keep_dims=True)
    tl.atomic_add(target, total, wanted & (total != 0), sem="relaxed")


@device_function
def _add_texture(
    scene: Scene,
    target: tl.tensor,
    surface: Surface,
    by_color: tl.tuple,
    wanted: tl.tensor,
    RULE: tl.constexpr,
) -> None:
    for channel in tl.static_range(3):
        place, values = target + GEOMETRY + channel, by_color[channel]
        if RULE.texture == "vertex":
            for k in tl.static_range(3):
                _add(place + 3 * k, values * surface.c[k], wanted)
        elif RULE.texture == "plain":
            _add(place, values, wanted)
        elif RULE.repeatable:
            texel = tl.full((), 0, tl.int64)
            while texel < scene.side * scene.side:
                _add(place + 3 * texel, tl.where(surface.texel == texel, values, 0.0), wanted)
                texel += 1
        else:
            tl.atomic_add(
                place + 3 * surface.texel.to(tl.int64), values, wanted & (values != 0), sem="relaxed"
            )


@device_function
def _by_barycentrics(
    row: tl.tensor,
    coverage: Coverage,
    surface: Surface,
    by_color: tl.tuple,
    by_depth: tl.tensor,
    weighs: tl.tensor,
    RULE: tl.constexpr,
) -> tl.tuple:
    """Through the colour and the depth."""
    depth = tl.where(weighs, surface.depth, 0.0)
    by_c: tl.tuple = ()
    for k in tl.static_range(3):
        # Adding the same to all three changes nothing, and 1 makes them small.
        own = by_depth * (depth * (1.0 - depth * surface.inverse_z[k]))
        if RULE.texture == "vertex":
            for channel in tl.static_range(3):
                own += by_color[channel] * tl.load(row + GEOMETRY + 3 * k + channel)
        by_c += (own,)
    mean = by_c[0] * surface.c[0] + by_c[1] * surface.c[1] + by_c[2] * surface.c[2]
    by_w: tl.tuple = ()
    for k in tl.static_range(3):
        unclamped = weighs & (coverage.w[k] >= 0) & (coverage.w[k] <= 1)
        by_w += (tl.where(unclamped, (by_c[k] - mean) * surface.inverse_total, 0.0),)
    return by_w


@device_function
def _add_positions(
    target: tl.tensor,
    coverage: Coverage,
    by_w: tl.tuple,
    twice_by_s: tl.tensor,
    wanted: tl.tensor,
    RULE: tl.constexpr,
) -> None:
    dx, dy, ex, ey = coverage.dx, coverage.dy, coverage.ex, coverage.ey
    first = coverage.measures[0] == coverage.least
    second = ~first & (coverage.measures[1] == coverage.least)
    is_least = first & coverage.live, second & coverage.live, ~first & ~second & coverage.live
    # w is a cross product over the area.
    by_area = tl.zeros_like(twice_by_s)
    by_cross: tl.tuple = ()
    for k in tl.static_range(3):
        own = by_w[k]
        if RULE.distance == "barycentric":
            own += tl.where(is_least[k], twice_by_s * tl.abs(coverage.least), 0.0)
        by_cross += (own * coverage.inverse_area,)
        by_area -= tl.where(own != 0, by_cross[k] * coverage.w[k], 0.0)
    for k in tl.static_range(3):
        ahead, behind = by_cross[(k + 1) % 3], by_cross[(k + 2) % 3]
        by_x = behind * dy[(k + 1) % 3] - ahead * dy[(k + 2) % 3] - by_area * ey[(k + 1) % 3]
        by_y = ahead * dx[(k + 2) % 3] - behind * dx[(k + 1) % 3] + by_area * ex[(k + 1) % 3]
        if RULE.distance == "euclidean":
            # The edges that start and end here. The nearest point's sliding along one changes nothing.
            pull = tl.where(coverage.covers, twice_by_s, -twice_by_s)
            for edge in tl.static_range(3):
                if edge != (k + 1) % 3:
                    share = coverage.shares[edge]
                    amount = tl.where(is_least[edge], pull * (1.0 - share if edge == k else share), 0.0)
                    by_x += amount * (dx[edge] + share * ex[edge])
                    by_y += amount * (dy[edge] + share * ey[edge])
        _add(target + 3 * k, by_x, wanted)
        _add(target + 3 * k + 1, by_y, wanted)


@triton.jit
def rasterize_gradient_kernel(
    gradient: tl.tensor,
    weights: tl.tensor,
    constants: tl.tensor,
    centres: tl.tensor,
    faces: tl.tensor,
    entries: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tuple,
    RULE: tl.constexpr,
) -> None:
    """`gradient` starts at 0, and has a row per face; or per entry, if the sums must be repeatable."""
    scene, tile = locate(constants, centres, faces, entries, starts, sizes)
    if tile.first == tile.stop:
        return
    sums = sum_tile(scene, tile, RULE)
    plane, gain = sizes[0] * sizes[0], constant(scene, "depth_gain", RULE)
    incoming = weights + 4 * tile.item * plane + tile.pixel
    by_rgb = (
        tl.load(incoming, tile.on_image, other=0) / sums.total,
        tl.load(incoming + plane, tile.on_image, other=0) / sums.total,
        tl.load(incoming + 2 * plane, tile.on_image, other=0) / sums.total,
    )
    by_alpha = tl.load(incoming + 3 * plane, tile.on_image & (RULE.alpha != "hard"), other=0)
    by_alpha = (
        by_alpha * tl.exp(sums.alpha) if RULE.alpha == "prod" else by_alpha / sizes[3].to(by_alpha.dtype)
    )

    start = tile.first
    while start < tile.stop:
        entry, face, wanted = next_faces(tile, start, RULE)
        row = faces + face * scene.columns
        target = gradient + (entry if RULE.repeatable else face) * scene.columns
        coverage = cover(scene, row, wanted, RULE)
        yes, no, log_yes, _ = probability(coverage.logit)
        surface = shade(scene, row, coverage, RULE)
        if RULE.hard_rgb:
            weight = (entry - tile.first == sums.winner).to(yes.dtype)
        else:
            exponent = (sums.nearest - surface.depth) * gain + log_yes - sums.peak
            weight = tl.where(surface.eligible, tl.exp(tl.minimum(exponent, 0.0)), 0.0)
        weighs = weight > 0
        by_color = (
            tl.where(weighs, by_rgb[0] * weight, 0.0),
            tl.where(weighs, by_rgb[1] * weight, 0.0),
            tl.where(weighs, by_rgb[2] * weight, 0.0),
        )
        _add_texture(scene, target, surface, by_color, wanted, RULE)

        by_exponent = tl.zeros_like(weight)
        if not RULE.hard_rgb:
            for channel in tl.static_range(3):
                gap = surface.color[channel] - sums.rgb[channel]
                by_exponent += tl.where(weighs, by_color[channel] * gap, 0.0)
            for k in tl.static_range(3):
                ratio = tl.where(weighs, surface.depth, 0.0) * surface.inverse_z[k]
                _add(target + 3 * k + 2, -gain * by_exponent * (ratio * ratio * surface.c[k]), wanted)
        by_w = _by_barycentrics(row, coverage, surface, by_color, -gain * by_exponent, weighs, RULE)
        by_logit = by_alpha * (yes * no if RULE.alpha == "sum" else yes) + by_exponent * no
        _add_positions(
            target, coverage, by_w, by_logit * (2 * constant(scene, "edge_gain", RULE)), wanted, RULE
        )
        start += RULE.faces
