// The forward pass of one span.
#pragma once

#include "loops.h"
#include "windows.h"

namespace gridtruth {
namespace {

// `nearest` on integers and bools, which a float cannot always hold.
template <class Word>
NOINLINE void copy_pixels(const Call& call, const Block& block) {
  const int64_t item = block.span.item, stride = call.values.strides[call.values.rank - 1];
  for (int64_t channel = 0; channel < call.channels; ++channel) {
    const Word* pixels = reinterpret_cast<const Word*>(plane(call.image, item, channel));
    const Word fill = call.fill.data ? load<Word>(plane(call.fill, item, channel)) : 0;
    Word* out = reinterpret_cast<Word*>(plane(call.values, item, channel));
    for_runs(call.values, block.span, [&](int64_t offset, int done, int count) {
      const Int* inside = reinterpret_cast<const Int*>(block.inside) + done;
      for (int point = 0; point < count; ++point) {
        const Word pixel = pixels[block.offsets[done + point]];
        out[offset + point * stride] = load<Int>(inside + point) ? pixel : fill;
      }
    });
  }
}

INLINE void copy_pixels(const Call& call, Span span, Block& block) {
  place(call, span, call.image, Layout::planar, false, block);
  switch (kDtypeBytes[int(call.values.dtype)]) {
    case 1:
      return copy_pixels<uint8_t>(call, block);
    case 2:
      return copy_pixels<uint16_t>(call, block);
    case 4:
      return copy_pixels<uint32_t>(call, block);
    default:
      return copy_pixels<uint64_t>(call, block);
  }
}

// Writes every vector of some channels, and tells whether all is finite.
INLINE bool pull_windows(const Call& call, const Loops& loops, const Block& block, Pull pull) {
  for (int channel = 0; channel < pull.channels; ++channel) {
    Real* out = pull.out[channel];
    const Reals flat = reals(pull.flat[channel]);
    auto fill = [&](int begin, int end) INLINED {
      for (int v = begin; v < end; ++v) pull.next.fetch(channel, v), store(out + v * kLanes, flat);
    };
    fill(0, block.begin), fill(block.end, block.vectors);
  }
  if (!block.end) return true;
  if (block.layout == Layout::planar) return loops.pull_planar(block, pull);
  if (is_paired(call, call.image, loops)) return loops.pull_paired(block, pull);
  // Writing more planes at once could put more lines in one cache set than it holds.
  bool finite = true;
  for (int left = pull.channels; left > 0; left -= pull.channels) {
    pull.channels = left >= kLanes ? kLanes : lesser(left, kNarrow);
    finite &= (left >= kLanes ? loops.pull_wide : loops.pull_narrow)(block, pull);
    pull.pixels += pull.channels, pull.flat += pull.channels;
    pull.out = pull.out.from(pull.channels), pull.next = pull.next.from(pull.channels);
  }
  return finite;
}

// Writes the points that `pull_pixels` leaves out: the flat ones, and then the strays.
NOINLINE void pull_other_pixels(const Call& call, const Loops& loops, const Block& block, ByPoint out) {
  Selection others;
  for (int v = 0; v < block.vectors; ++v) others.add(v, bits(~block.inside[v] & block.present(v)));
  Tile<kChunk> tile;
  for (int64_t first = 0; others.count && first < call.channels; first += kChunk) {
    const Chunk chunk(call, block.span.item, first);
    const Real no_slope[kChunk] = {}, *flat = call.spec->differentiated ? no_slope : chunk.fills;
    for (int index = 0; index < others.count; ++index) {
      Real* to = out[others.points[index]] + first;
      chunk.count == kChunk ? std::memcpy(to, flat, sizeof no_slope)
                            : std::memcpy(to, flat, chunk.count * sizeof(Real));
    }
    if (!block.strays.count) continue;
    loops.pull_taps(call, block, block.strays, chunk, tile);
    for (int index = 0; index < block.strays.count; ++index) {
      const int point = block.strays.points[index];
      for (int channel = 0; channel < chunk.count; ++channel)
        out[point][first + channel] = tile.rows[channel][point];
    }
  }
}

void forward(const Call& call, Span span) {
  Block block;
  if (call.values.dtype > Dtype::f64) return copy_pixels(call, span, block);
  const Spec& spec = *call.spec;
  const Loops& loops = loops_for(spec);
  place(call, span, call.image, layout_of(call, call.image), false, block);
  if (const ByPoint out = pixels_in_place(call, block); out.data && loops.pull_pixels(call, block, out))
    return pull_other_pixels(call, loops, block, out);
  const Real no_slope[kChunk] = {};
  Tile<kChunk> tile;

  for (int64_t first = 0; first < call.channels; first += kChunk) {
    const Chunk chunk(call, span.item, first);
    const Channels direct = in_place(call.values, span, first);
    const Pull pull{reinterpret_cast<const Real*>(plane(call.image, span.item, first)),
                    call.image.channel_stride,
                    chunk.count,
                    spec.differentiated ? no_slope : chunk.fills,
                    direct.data ? direct : tile,
                    Ahead(call.values, span, first)};
    const bool finite = pull_windows(call, loops, block, pull);
    if (spec.width == 2 && block.has_whole && !spec.differentiated) restore_whole(block, pull);
    if (!finite && spec.width > 1)
      loops.pull_taps(call, block, block.with_doubtful(pull.out, chunk.count), chunk, pull.out);
    else if (block.strays.count)
      loops.pull_taps(call, block, block.strays, chunk, pull.out);
    if (!direct.data) transfer<true>(call.values, span, first, chunk.count, tile.rows[0]);
  }
}

}  // namespace
}  // namespace gridtruth
