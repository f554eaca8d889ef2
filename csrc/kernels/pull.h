// The forward pass.
#pragma once

#include "edges.h"

namespace gridtruth {
namespace {

// `flat` is each channel's value at the points that have no window.
template <int D, int K, bool kSkipsZeros>
NOINLINE void pull_planar(const Block<D, K>& block, const Real* pixels, Real flat, Real* out, Ahead next) {
  const auto& windows = block.windows;
  constexpr int kRows = Block<D, K>::kRows;
  const Real* starts[kRows];
  for (int row = 0; row < kRows; ++row) starts[row] = pixels + windows.row_offsets[row];
  for (int v = 0, vectors = block.vectors; v < vectors; ++v) {
    Reals value = reals(flat);
    next.fetch(0, v);
    if (bits(windows.inside[v])) {
      windows.fetch(pixels, windows.offsets[v * kLanes]);
      Int offsets[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = windows.offsets[v * kLanes + lane];
      Reals rows[kRows], run[K];
      for (int row = 0; row < kRows; ++row) {
        load_run<K>(starts[row], offsets, run);
        rows[row] = K == 1 ? run[0] : dot<K, kSkipsZeros>(block.weights[v][D - 1], run);
      }
      value = select(windows.inside[v], contract < K == 1 ? 0 : D - 1, K,
                     kSkipsZeros > (block.weights[v], rows), value);
    }
    store(out + v * kLanes, value);
  }
}

template <int D, int K, bool kSkipsZeros>
NOINLINE void pull_interleaved(const Block<D, K>& block, const Real* pixels, int64_t stride, int channels,
                               const Real* flat, Channels out, Ahead next) {
  const auto& windows = block.windows;
  constexpr int kRows = Block<D, K>::kRows;
  for (int v = 0, vectors = block.vectors; v < vectors; ++v) {
    for (int channel = v % 2; channel < channels; channel += 2) next.fetch(channel, v);
    if (!bits(windows.inside[v])) {
      for (int channel = 0; channel < channels; ++channel)
        store(out[channel] + v * kLanes, reals(flat[channel]));
      continue;
    }
    windows.fetch_interleaved(pixels, v, channels);
    for (int group = 0; group < channels; group += 4) {
      Reals rows[4][kRows];
      for (int row = 0; row < kRows; ++row) {
        Reals taps[4][K], run[4];
        for (int tap = 0; tap < K; ++tap) {
          load_run<4>(pixels + windows.row_offsets[row] + tap * stride + group, windows.offsets + v * kLanes,
                      run);
          for (int channel = 0; channel < 4; ++channel) taps[channel][tap] = run[channel];
        }
        for (int channel = 0; channel < 4; ++channel) {
          rows[channel][row] =
              K == 1 ? taps[channel][0] : dot<K, kSkipsZeros>(block.weights[v][D - 1], taps[channel]);
        }
      }
      for (int channel = 0; channel < 4 && group + channel < channels; ++channel) {
        Reals value = contract < K == 1 ? 0 : D - 1, K, kSkipsZeros > (block.weights[v], rows[channel]);
        store(out[group + channel] + v * kLanes,
              select(windows.inside[v], value, reals(flat[group + channel])));
      }
    }
  }
}

template <int D, int K>
NOINLINE Reals blend(const Reals (*weights)[K], const Reals* taps, bool skips_zeros) {
  return skips_zeros ? contract<D, K, true>(weights, taps) : contract<D, K>(weights, taps);
}

template <int D, int K>
NOINLINE void pull_edges(const Call& call, const Block<D, K>& block, const Selection& edges,
                         const Chunk& chunk, Channels out) {
  constexpr int kTaps = Block<D, K>::kTaps;
  const bool differentiated = call.spec->differentiated,
             skips_zeros = block.has_zero_weight && !differentiated;
  const bool masked = K <= 2 && call.mask.data;
  const Reals undefined = reals(differentiated || call.spec->tangent ? 0 : Real(__builtin_nan("")));
  for (int start = 0; start < edges.count; start += kLanes) {
    EdgeVector<D, K> edge(call, block, edges, start);
    Int offsets[kTaps][kLanes];
    Ints on_fill[kTaps];
    Reals taps[kTaps], shares[kTaps], divisor{};
    if (masked) {
      edge.address(call.mask, offsets, on_fill);
      char* mask = plane(call.mask, block.span.item, 0);
      for (int tap = 0; tap < kTaps; ++tap)
        shares[tap] = keep(~on_fill[tap], gather(call.mask.dtype, mask, offsets[tap]));
      if (K == 1) shares[0] = keep(shares[0] != 0, reals(1));
      divisor = blend<D, K>(edge.weights, shares, false);
    }
    edge.address(call.image, offsets, on_fill);
    for (int channel = 0; channel < chunk.count; ++channel) {
      char* pixels = plane(call.image, block.span.item, chunk.first + channel);
      Reals fill = reals(chunk.fills[channel]);
      for (int tap = 0; tap < kTaps; ++tap) {
        Reals pixel = gather(call.image.dtype, pixels, offsets[tap]);
        taps[tap] = masked ? keep(shares[tap] != 0, shares[tap] * pixel) : select(on_fill[tap], fill, pixel);
      }
      Reals value = blend<D, K>(edge.weights, taps, skips_zeros);
      if (masked) value = divisor != 0 ? value / divisor : fill;
      edge.write(out[channel], select(edge.undefined, undefined, value));
    }
  }
}

// `nearest` on integers and bools, which a float cannot always hold.
template <int D, class Word>
NOINLINE void copy_pixels(const Call& call, const Block<D, 1>& block) {
  alignas(64) Int offsets[kBlock];  // negative for the fill
  for (int v = 0; v < block.vectors; ++v) {
    store(offsets + v * kLanes, ints(-1));
    if (block.kinds[v] == Block<D, 1>::Kind::beyond) continue;
    Ints offset{}, index;
    for (int axis = 0; axis < D; ++axis) {
      fold_indices(block.first[axis][v], 1, Int(call.size[axis]), call.spec->axes[axis].padding, &index);
      offset += index * Int(call.image.strides[axis]);
    }
    store(offsets + v * kLanes, offset | block.flat_in(v) | block.undefined_in(v));
  }
  const int64_t item = block.span.item, stride = call.values.strides[call.values.rank - 1];
  for (int64_t channel = 0; channel < call.channels; ++channel) {
    const Word* pixels = reinterpret_cast<const Word*>(plane(call.image, item, channel));
    const Word fill = call.fill.data ? load<Word>(plane(call.fill, item, channel)) : 0;
    Word* out = reinterpret_cast<Word*>(plane(call.values, item, channel));
    for_runs(call.values, block.span, [&](int64_t offset, int done, int count) {
      for (int point = 0; point < count; ++point) {
        out[offset + point * stride] = offsets[done + point] < 0 ? fill : pixels[offsets[done + point]];
      }
    });
  }
}

template <int D, int K>
void forward(const Call& call, Span span) {
  const Block<D, K> block(call, span);
  if constexpr (K == 1) {
    if (call.values.dtype > Dtype::f64) {
      switch (kDtypeBytes[int(call.values.dtype)]) {
        case 1:
          return copy_pixels<D, uint8_t>(call, block);
        case 2:
          return copy_pixels<D, uint16_t>(call, block);
        case 4:
          return copy_pixels<D, uint32_t>(call, block);
        default:
          return copy_pixels<D, uint64_t>(call, block);
      }
    }
  }
  const auto& windows = block.windows;
  const Layout layout = windows.layout;
  const bool skips_zeros = K > 1 && block.has_zero_weight && !call.spec->differentiated;
  const Real no_slope[kChunk] = {};
  Tile<kChunk> tile;

  for (int64_t first = 0; first < call.channels; first += kChunk) {
    const Chunk chunk(call, span.item, first);
    const Real* flat = call.spec->differentiated ? no_slope : chunk.fills;
    const Real* pixels = reinterpret_cast<const Real*>(plane(call.image, span.item, first));
    // Writing many planes at once would put them all in one cache set.
    Channels direct =
        layout == Layout::interleaved && chunk.count > 4 ? Channels{} : in_place(call.values, span, first);
    Channels out = direct.data ? direct : Channels{tile.rows[0], kTileStride};

    if (!windows.any) {
      for (int channel = 0; channel < chunk.count; ++channel) {
        const Ahead next(call.values, span, first + channel);
        for (int v = 0; v < block.vectors; ++v)
          next.fetch(0, v), store(out[channel] + v * kLanes, reals(flat[channel]));
      }
    } else if (layout == Layout::interleaved) {
      auto pull = skips_zeros ? pull_interleaved<D, K, (K > 1)> : pull_interleaved<D, K, false>;
      pull(block, pixels, call.image.strides[D - 1], chunk.count, flat, out, Ahead(call.values, span, first));
    } else {
      auto pull = skips_zeros ? pull_planar<D, K, (K > 1)> : pull_planar<D, K, false>;
      for (int channel = 0; channel < chunk.count; ++channel) {
        pull(block, pixels + channel * call.image.channel_stride, flat[channel], out[channel],
             Ahead(call.values, span, first + channel));
      }
    }
    if (windows.edges.count) pull_edges(call, block, windows.edges, chunk, out);
    if (!direct.data) transfer<true>(call.values, span, first, chunk.count, tile.rows[0]);
  }
}

}  // namespace
}  // namespace gridtruth
