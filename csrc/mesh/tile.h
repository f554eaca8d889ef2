// Combines the fragments of one tile, face by face, in running sums that stay in the cache.
#pragma once

#include "exponentials.h"
#include "fragment.h"

namespace gridtruth::mesh {
namespace {

constexpr int kBlocksAcross = kTile / kBlockWidth, kBlocks = kTile * kTile / kLanes;

INLINE int block_in_tile(int row, int column) {
  return unsigned(row) % kTile / kBlockHeight * kBlocksAcross + unsigned(column) % kTile / kBlockWidth;
}

// A fragment weighs exp((nearest - depth) * depth_gain + log D - peak). Counting from the nearest depth keeps
// a float's digits, and the heaviest fragment weighs exactly 1. The sums of the colours are kept apart.
struct Sums {
  Reals alpha;  // the logarithm of the transparency, the sum of D, or the largest D
  Reals nearest, peak, total;
  Reals depth;
  Ints winner;

  INLINE void clear(const Call& call, Reals* colors) {
    alpha = peak = Reals{};
    nearest = reals(constants(call).backdrop);
    total = reals(1);
    depth = reals(__builtin_inf());
    winner = ints(-1);
    for (int i = 0; i < call.channels; ++i) colors[i] = reals(background(call)[i]);
  }

  INLINE void add(const Call& call, const Face& face, int32_t index, const Coverage& coverage,
                  Reals* colors) {
    const Probability probability(coverage.logit);
    if (call.alpha == Alpha::hard) {
      alpha = greater(alpha, keep(coverage.live, probability.yes));
    } else {
      alpha += keep(coverage.live, call.alpha == Alpha::prod ? probability.log_no : probability.yes);
    }
    if (!face.gives_color) return;

    const Surface surface(call, face, coverage);
    Ints wins = surface.eligible & coverage.covers & (surface.depth < depth);
    depth = select(wins, surface.depth, depth);
    winner = wins < 0 ? ints(index) : winner;
    if (call.hard_rgb) {
      surface.for_colors(call, face,
                         [&](int i, Reals color) INLINED { colors[i] = select(wins, color, colors[i]); });
    } else {
      blend(call, face, surface, probability.log_yes, colors);
    }
  }

  INLINE void blend(const Call& call, const Face& face, const Surface& surface, Reals log_probability,
                    Reals* colors) {
    const Real gain = constants(call).depth_gain;
    Ints eligible = surface.eligible;
    Reals z = select(eligible, surface.depth, nearest);
    Reals closer = lesser(z, nearest);
    Reals of_others = (closer - nearest) * gain + peak;
    Reals own = select(eligible, (closer - z) * gain + log_probability, reals(-__builtin_inf()));
    nearest = closer;
    peak = greater(own, of_others);
    Reals lighter = exp_of(lesser(own, of_others) - peak);
    Reals kept = select(own > of_others, lighter, reals(1)),
          weight = select(own > of_others, reals(1), lighter);
    total = total * kept + weight;
    surface.for_colors(call, face, [&](int i, Reals color) INLINED {
      colors[i] = colors[i] * kept + keep(eligible, weight * color);
    });
  }

  INLINE Reals opacity(const Call& call) const {
    if (call.alpha == Alpha::prod) return 1 - exp_of(alpha);
    if (call.alpha == Alpha::sum) return alpha / Real(greater<int64_t>(call.count, 1));
    return keep(alpha > Real(0.5), reals(1));
  }
};

template <bool kRgb>
NOINLINE void sum_faces(const Call& shared, const Tile& tile, Sums* __restrict sums,
                        Reals* __restrict colors) {
  const Call call = own_copy<kRgb>(shared);
  for (int block = 0; block < kBlocks; ++block) sums[block].clear(call, colors + block * call.channels);
  for (const int32_t* index = tile.first; index < tile.last; ++index) {
    const Face face(call, row_of(call, tile.item * call.count + *index));
    const Box& box = tile.boxes[*index];
    Box part{greater(box.top, tile.top), lesser(box.bottom, tile.top + kTile), greater(box.left, tile.left),
             lesser(box.right, tile.left + kTile)};
    for_blocks(call, part, [&](int row, int column, Reals x, Reals y, Ints inside) INLINED {
      const Coverage coverage(call, face, x, y, inside);
      if (!bits(coverage.live)) return;
      const int block = block_in_tile(row, column);
      sums[block].add(call, face, *index, coverage, colors + block * call.channels);
    });
  }
}

// `colors` gets each block's channels in turn.
INLINE void sum_tile(const Call& call, const Tile& tile, Sums* sums, Reals* colors) {
  (call.channels == 3 ? sum_faces<true> : sum_faces<false>)(call, tile, sums, colors);
}

// Moves one block to or from the planes of an image, less the lanes beyond its edges.
class Place {
 public:
  Place(const Call& call, const Tile& tile, int block)
      : item_(tile.item), pitch_(call.width), plane_(call.height * pitch_) {
    int row = tile.top + block / kBlocksAcross * kBlockHeight;
    int column = tile.left + block % kBlocksAcross * kBlockWidth;
    offset_ = row * pitch_ + column;
    height_ = lesser(kBlockHeight, call.height - row);
    width_ = lesser(kBlockWidth, call.width - column);
  }

  template <class T, class V>
  INLINE void write(T* image, int channels, int channel, V values) const {
    for_lanes(channels, channel, [&](int lane, int64_t pixel) { image[pixel] = T(values[lane]); });
  }

  INLINE Reals read(const Real* image, int channels, int channel) const {
    Reals values{};
    for_lanes(channels, channel, [&](int lane, int64_t pixel) { values[lane] = image[pixel]; });
    return values;
  }

 private:
  template <class Visit>
  INLINE void for_lanes(int channels, int channel, Visit visit) const {
    int64_t start = (item_ * channels + channel) * plane_ + offset_;
    auto over = [&](int height, int width) {
      for (int down = 0; down < height; ++down) {
        for (int across = 0; across < width; ++across) {
          visit(down * kBlockWidth + across, start + down * pitch_ + across);
        }
      }
    };
    height_ == kBlockHeight&& width_ == kBlockWidth ? over(kBlockHeight, kBlockWidth) : over(height_, width_);
  }

  int64_t item_, pitch_, plane_, offset_;
  int height_, width_;
};

void render(const Call& call, const Tile& tile, void* scratch) {
  Sums sums[kBlocks];
  Reals* colors = static_cast<Reals*>(scratch);
  const int channels = call.channels;
  sum_tile(call, tile, sums, colors);
  for (int block = 0; block < kBlocks; ++block) {
    const Sums& own = sums[block];
    const Place place(call, tile, block);
    Real* rgba = static_cast<Real*>(call.rgba);
    for (int i = 0; i < channels; ++i) place.write(rgba, channels + 1, i, *colors++ / own.total);
    place.write(rgba, channels + 1, channels, own.opacity(call));
    Reals depth = select(own.winner, reals(constants(call).depth_background), own.depth);
    place.write(static_cast<Real*>(call.depth), 1, 0, depth);
    place.write(call.winners, 1, 0, own.winner);
  }
}

}  // namespace
}  // namespace gridtruth::mesh
