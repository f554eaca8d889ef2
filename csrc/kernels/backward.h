// The backward pass of one span. Its two gradients share the block, and each chunk of the incoming values.
#pragma once

#include "interleave.h"
#include "loops.h"
#include "windows.h"

namespace gridtruth {
namespace {

// One chunk of the incoming values. Its rows are copied out only if something reads them.
class Incoming {
  const Call& call;
  const Span span;
  const Chunk& chunk;
  Channels room, found{};

 public:
  ByPoint by_point{};     // only for an interleaved image; a copy is [point][kChunk], padded with zeros
  bool in_place = false;  // whether that is the tensor's own memory, and whole vectors of channels

  INLINE Incoming(const Call& call, Span span, const Chunk& chunk, Channels room)
      : call(call), span(span), chunk(chunk), room(room) {}

  INLINE Channels rows() {
    if (!found.data) found = readable(call.values, span, chunk.first, chunk.count, room);
    return found;
  }
};

class PositionsGradient {
  const Call& call;
  const Loops& loops;
  const Block& block;
  PositionTile totals;  // by component

  INLINE bool add_windows(const Chunk& chunk, Incoming& grads, Channels sums) const {
    Slopes slopes{reinterpret_cast<const Real*>(plane(call.image, block.span.item, chunk.first)),
                  call.image.channel_stride,
                  0,
                  grads.in_place ? Channels{} : grads.rows(),
                  grads.by_point,
                  {},
                  Ahead(call.values, block.span, chunk.first)};
    for (int axis = 0; axis < call.spec->ndim; ++axis)
      slopes.totals[axis] = sums[call.spec->axes[axis].component];
    if (block.layout == Layout::interleaved && is_paired(call, call.image, loops))
      return loops.slopes_paired(block, slopes);
    bool finite = true;
    for (int left = chunk.count; left > 0; left -= slopes.channels) {
      if (block.layout == Layout::planar) {
        slopes.channels = lesser(left, 4);  // more planes would evict each other from the cache
        finite &= (left == 1 ? loops.slopes_single : loops.slopes_planar)(block, slopes);
      } else {
        slopes.channels = left >= kLanes ? left / kLanes * kLanes : lesser(left, kNarrow);
        finite &= (left >= kLanes ? loops.slopes_wide : loops.slopes_narrow)(block, slopes);
      }
      slopes.pixels += slopes.channels * slopes.channel_stride;
      slopes.grads = slopes.grads.from(slopes.channels);
      slopes.next_grads = slopes.next_grads.from(slopes.channels);
    }
    return finite;
  }

 public:
  INLINE PositionsGradient(const Call& call, const Loops& loops, const Block& block)
      : call(call), loops(loops), block(block) {}

  NOINLINE void add(const Chunk& chunk, Incoming& grads) {
    const int ndim = call.spec->ndim, vectors = block.vectors;
    Tile<kMaxAxes> later;
    const Channels sums = chunk.first ? Channels(later) : Channels(totals);
    const Ahead next(call.grad_coords, block.span, 0);
    for (int row = 0; row < ndim; ++row) {
      for (int v = 0; v < vectors; ++v) next.fetch(row, v), store(sums[row] + v * kLanes, Reals{});
    }
    if (call.spec->width == 1) return;
    if (block.end && !add_windows(chunk, grads, sums))
      loops.slope_taps(call, block, block.with_doubtful(sums, ndim), chunk, grads.rows(), sums);
    else if (block.strays.count)
      loops.slope_taps(call, block, block.strays, chunk, grads.rows(), sums);
    for (int row = 0; row < ndim && chunk.first; ++row) {
      for (int point = 0; point < vectors * kLanes; ++point)
        totals.rows[row][point] += later.rows[row][point];
    }
  }

  NOINLINE void write(double* grad_matrix) {
    const Spec& spec = *call.spec;
    for (int axis = 0; axis < spec.ndim && spec.units != Units::pixels; ++axis) {
      Real* row = totals.rows[spec.axes[axis].component];
      const Reals scale = reals(Conversion(spec.units, Real(call.size[axis])).scale);
      for (int point = 0, count = block.span.count; point < count; point += kLanes)
        store(row + point, keep(scale != 0, scale * load<Reals>(row + point)));
    }
    if (has_matrix(call))
      matrix_gradient(call, block.span, totals, grad_matrix);
    else
      transfer<true>(call.grad_coords, block.span, 0, spec.ndim, totals.rows[0]);
  }
};

class ImageGradient {
  const Call& call;
  const Loops& loops;
  const Block& block;
  const Rows owned;
  Ints chosen[kVectors];  // the points whose windows lie within the owned rows
  Selection strays;
  Pushes pushes;

  // A window across the end of the owned rows makes its point a stray.
  NOINLINE void choose_owned() {
    const int64_t stride = block.strides[0], width = call.spec->width;
    const Int low = Int(owned.begin * stride), high = Int(owned.end * stride),
              tall = Int((width - 1) * stride);
    const Int past_last = Int(call.size[0] * stride);
    Ints least = ints(past_last), most = ints(-1);
    for (int v = 0; v < block.vectors; ++v) {
      const Ints offset = load<Ints>(block.offsets + v * kLanes), inside = block.inside[v];
      least = lesser(least, inside ? offset : ints(past_last)), most = greater(most, offset | ~inside);
      chosen[v] = inside & (offset >= low) & (offset < high - tall);
      strays.add(v, bits(inside & ~chosen[v] & (offset >= low - tall) & (offset < high)));
    }
    Int first = past_last, last = -1;
    for (int lane = 0; lane < kLanes; ++lane)
      first = lesser<Int>(first, least[lane]), last = greater<Int>(last, most[lane]);
    reached = {first / stride, last / stride + width};
  }

  INLINE bool all_finite(int channels, Channels values) const {
    Reals sum{};
    for (int channel = 0; channel < channels; ++channel) {
      Reals even{}, odd{};
      const Real* row = values[channel];
      int v = 0;
      for (; v + 1 < block.vectors; v += 2)
        even += load<Reals>(row + v * kLanes), odd += load<Reals>(row + (v + 1) * kLanes);
      sum += even + (v < block.vectors ? odd + load<Reals>(row + v * kLanes) : odd);
    }
    return !bits(~is_finite(sum));
  }

  INLINE void add_windows(const Chunk& chunk, Incoming& values) const {
    Real* pixels = reinterpret_cast<Real*>(plane(call.grad_image, block.span.item, chunk.first));
    if (block.layout == Layout::planar) {
      for (int channel = 0; channel < chunk.count; ++channel) {
        loops.push_planar(block, pushes, pixels + channel * call.grad_image.channel_stride,
                          values.rows()[channel], Ahead(call.values, block.span, chunk.first + channel));
      }
      return;
    }
    if (is_paired(call, call.grad_image, loops))
      return loops.push_paired(block, pushes, pixels, values.by_point.data);
    const int count = call.grad_image.padded ? padded_count(chunk.count) : chunk.count;
    for (int kind = 0, done = 0; kind < kPushKinds; ++kind) {
      for (; loops.push_interleaved[kind] && done + kPushCounts[kind] <= count; done += kPushCounts[kind])
        loops.push_interleaved[kind](block, pushes, pixels + done, values.by_point.data + done);
    }
  }

  // A value that is not finite must not meet a weight of 0, so such points go tap by tap.
  NOINLINE void add_with_care(const Chunk& chunk, Incoming& values) {
    Selection careful = strays;
    Ints rest[kVectors];
    for (int v = 0; v < block.vectors; ++v) {
      Ints finite = ints(-1);
      for (int channel = 0; channel < chunk.count; ++channel)
        finite &= is_finite(load<Reals>(values.rows()[channel] + v * kLanes));
      careful.add(v, bits(chosen[v] & ~finite));
      rest[v] = chosen[v] & finite;
    }
    pushes.choose(rest, block.vectors);
    add_windows(chunk, values);
    pushes.choose(chosen, block.vectors);
    loops.push_taps(call, block, careful, chunk, values.rows(), owned, reached);
  }

 public:
  Rows reached;

  NOINLINE ImageGradient(const Call& call, const Loops& loops, const Block& block, Rows owned)
      : call(call), loops(loops), block(block), owned(owned), strays(block.strays), reached{call.size[0], 0} {
    if (!block.end) return;
    if (owned.end - owned.begin < call.size[0])
      choose_owned();
    else
      std::memcpy(chosen, block.inside, block.vectors * sizeof(Ints));
    pushes.choose(chosen, block.vectors);
    if (pushes.any()) loops.lay_out_weights(block, pushes);
  }

  // Adds the windows of the first channels. `add` then has only the strays to do for them.
  INLINE void add_in_place(ByPoint values, int64_t channels) const {
    Real* pixels = reinterpret_cast<Real*>(plane(call.grad_image, block.span.item, 0));
    if (pushes.any()) loops.push_pixels(block, pushes, chosen, pixels, values, channels);
  }

  NOINLINE void add(const Chunk& chunk, Incoming& values) {
    if (pushes.any() && !values.in_place) {
      if (call.spec->width > 1 && !all_finite(chunk.count, values.rows()))
        return add_with_care(chunk, values);
      add_windows(chunk, values);
    }
    if (strays.count) loops.push_taps(call, block, strays, chunk, values.rows(), owned, reached);
  }
};

INLINE bool have_same_windows(const Call& call) {
  const Image &image = call.image, &grad = call.grad_image;
  bool same = layout_of(call, image) == layout_of(call, grad) && image.padded == grad.padded;
  for (int axis = 0; axis < call.spec->ndim; ++axis) same &= image.strides[axis] == grad.strides[axis];
  return same && (!call.joins_items || image.batch_stride == grad.batch_stride);
}

// Either gradient may be null.
NOINLINE void add_channels(const Call& call, const Block& block, PositionsGradient* of_positions,
                           ImageGradient* of_image) {
  Tile<kChunk> tile;
  alignas(64) Real by_point[kBlock * kChunk];
  const ByPoint own = block.span.count % kLanes ? ByPoint{} : pixels_in_place(call, block);
  const int64_t in_place =
      own.data ? call.channels - (call.channels % kLanes ? call.channels % kChunk : 0) : 0;
  if (of_image && in_place) of_image->add_in_place(own, in_place);
  for (int64_t first = 0; first < call.channels; first += kChunk) {
    const Chunk chunk(call, block.span.item, first);
    Incoming values(call, block.span, chunk, tile);
    values.in_place = first < in_place;
    values.by_point = values.in_place ? ByPoint{own.data + first, own.stride} : ByPoint{by_point, kChunk};
    if (block.layout == Layout::interleaved && block.end && !values.in_place)
      interleave_rows(values.rows(), chunk.count, block.vectors, by_point, kChunk);
    if (of_positions) of_positions->add(chunk, values);
    if (of_image) of_image->add(chunk, values);
  }
}

Rows backward(const Call& call, Span span, const Duties& duties) {
  const bool to_image = duties.owned.begin < duties.owned.end;
  if (to_image && duties.to_positions && !have_same_windows(call)) {
    backward(call, span, {{0, 0}, true, duties.grad_matrix});
    return backward(call, span, {duties.owned, false, nullptr});
  }
  const Loops& loops = loops_for(*call.spec);
  const Image& image = duties.to_positions ? call.image : call.grad_image;
  Block block;
  place(call, span, image, layout_of(call, image), duties.to_positions, block);
  PositionsGradient of_positions(call, loops, block);
  Rows reached{0, 0};
  if (to_image) {
    ImageGradient of_image(call, loops, block, duties.owned);
    add_channels(call, block, duties.to_positions ? &of_positions : nullptr, &of_image);
    reached = of_image.reached;
  } else {
    add_channels(call, block, &of_positions, nullptr);
  }
  if (duties.to_positions) of_positions.write(duties.grad_matrix);
  return reached;
}

}  // namespace
}  // namespace gridtruth
