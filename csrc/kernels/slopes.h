// The gradient by coords. The channels' taps are summed first, so that they share one contraction.
#pragma once

#include "edges.h"

namespace gridtruth {
namespace {

template <int D, int K>
class CoordsGradient {
  static constexpr int kTaps = Block<D, K>::kTaps, kRows = Block<D, K>::kRows;

  const Call& call;
  const Block<D, K>& block;
  const Windows<D, K>& windows;
  Real tables[D][K][K];
  Tile<D> totals;  // by component

  INLINE Real* total(int axis) { return totals.rows[call.spec->axes[axis].component]; }

  // Four channels of one vector at a time: more planes would evict each other from the cache.
  template <bool kInterleaved>
  NOINLINE void add_windows(const Real* pixels, int channels, Channels grads, Ahead next_grads) {
    const int64_t stride = kInterleaved ? call.image.strides[D - 1] : call.image.channel_stride;
    const Ahead next_out(call.grad_coords, block.span, 0);
    Real* rows[D];
    for (int axis = 0; axis < D; ++axis) rows[axis] = total(axis);
    for (int v = 0, vectors = block.vectors; v < vectors; ++v) {
      if (!bits(windows.inside[v])) continue;
      const Int* offsets = windows.offsets + v * kLanes;
      for (int channel = 0; channel < channels; ++channel) {
        next_grads.fetch(channel, v);
        if (!kInterleaved) windows.fetch(pixels + channel * stride, offsets[0]);
      }
      if (kInterleaved) windows.fetch_interleaved(pixels, v, channels);
      Reals taps[kTaps] = {};
      for (int channel = 0; channel < channels; channel += kInterleaved ? 4 : 1) {
        Reals grad[4], run[kInterleaved ? 4 : K];
        for (int next = 0; next < (kInterleaved ? 4 : 1); ++next) {
          grad[next] = load<Reals>(grads[lesser(channel + next, channels - 1)] + v * kLanes);
        }
        for (int row = 0; row < kRows; ++row) {
          if constexpr (kInterleaved) {
            for (int tap = 0; tap < K; ++tap) {
              load_run<4>(pixels + windows.row_offsets[row] + tap * stride + channel, offsets, run);
              for (int next = 0; next < 4; ++next) {
                if (channel + next < channels) taps[row * K + tap] += grad[next] * run[next];
              }
            }
          } else {
            load_run<K>(pixels + windows.row_offsets[row] + channel * stride, offsets, run);
            for (int tap = 0; tap < K; ++tap) taps[row * K + tap] += grad[0] * run[tap];
          }
        }
      }
      Reals slopes[D][K], result[D];
      for (int axis = 0; axis < D; ++axis)
        evaluate(tables[axis], K > 2 ? block.t[axis][v] : Reals{}, slopes[axis]);
      contract_slopes<D, K>(block.weights[v], slopes, taps, result);
      for (int axis = 0; axis < D; ++axis) {
        next_out.fetch(axis, v);
        store(rows[axis] + v * kLanes,
              load<Reals>(rows[axis] + v * kLanes) + keep(windows.inside[v], result[axis]));
      }
    }
  }

  NOINLINE void add_edges(const Chunk& chunk, Channels grads) {
    for (int start = 0; start < windows.edges.count; start += kLanes) {
      EdgeVector<D, K> edge(call, block, windows.edges, start);
      Int offsets[kTaps][kLanes];
      Ints on_fill[kTaps];
      edge.address(call.image, offsets, on_fill);
      Reals taps[kTaps] = {};
      for (int channel = 0; channel < chunk.count; ++channel) {
        char* pixels = plane(call.image, block.span.item, chunk.first + channel);
        Reals grad = edge.read(grads[channel]), fill = reals(chunk.fills[channel]);
        for (int tap = 0; tap < kTaps; ++tap) {
          taps[tap] += grad * select(on_fill[tap], fill, gather(call.image.dtype, pixels, offsets[tap]));
        }
      }
      Reals slopes[D][K], result[D];
      for (int axis = 0; axis < D; ++axis)
        evaluate(tables[axis], K > 2 ? edge.pick(block.t[axis]) : Reals{}, slopes[axis]);
      contract_slopes<D, K>(edge.weights, slopes, taps, result);
      for (int axis = 0; axis < D; ++axis) {
        edge.write(total(axis), edge.read(total(axis)) + keep(~edge.undefined, result[axis]));
      }
    }
  }

 public:
  CoordsGradient(const Call& call, const Block<D, K>& block)
      : call(call), block(block), windows(block.windows) {
    for (int axis = 0; axis < D; ++axis) {
      narrow(call.spec->axes[axis].slopes, tables[axis]);
      std::memset(totals.rows[axis], 0, block.vectors * sizeof(Reals));
    }
  }

  void add(const Chunk& chunk, Channels grads) {
    const Real* pixels = reinterpret_cast<const Real*>(plane(call.image, block.span.item, chunk.first));
    if (windows.any && windows.layout == Layout::interleaved) {
      add_windows<true>(pixels, chunk.count, grads, Ahead(call.values, block.span, chunk.first));
    } else if (windows.any) {
      for (int first = 0; first < chunk.count; first += 4) {
        add_windows<false>(pixels + first * call.image.channel_stride, lesser(chunk.count - first, 4),
                           {grads[first], grads.stride}, Ahead(call.values, block.span, chunk.first + first));
      }
    }
    if (windows.edges.count) add_edges(chunk, grads);
  }

  void write() {
    for (int axis = 0; axis < D; ++axis) {
      Real* row = total(axis);
      const Reals scale = reals(Conversion(call.spec->units, Real(call.size[axis])).scale);
      for (int v = 0; v < block.vectors; ++v) {
        Reals slope = block.kinds[v] == Block<D, K>::Kind::mixed ? block.slope[axis][v] : scale;
        store(row + v * kLanes, keep(slope != 0, slope * load<Reals>(row + v * kLanes)));
      }
    }
    transfer<true>(call.grad_coords, block.span, 0, D, totals.rows[0]);
  }
};

}  // namespace
}  // namespace gridtruth
