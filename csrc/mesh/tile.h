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
// a float's digits, and the heaviest fragment weighs exactly 1.
struct Sums {
  Reals alpha;  // the logarithm of the transparency, the sum of D, or the largest D
  Reals nearest, peak, total, rgb[3];
  Reals depth;
  Ints winner;

  void clear(const Constants<Real>& numbers) {
    alpha = peak = Reals{};
    nearest = reals(numbers.backdrop);
    total = reals(1);
    depth = reals(__builtin_inf());
    winner = ints(-1);
    for (int i = 0; i < 3; ++i) rgb[i] = reals(numbers.background[i]);
  }

  INLINE void add(const Call& call, const Face& face, int32_t index, const Coverage& coverage) {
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
    Reals color[3];
    surface.color(call, face, color);
    if (call.hard_rgb) {
      for (int i = 0; i < 3; ++i) rgb[i] = select(wins, color[i], rgb[i]);
    } else {
      blend(surface.eligible, surface.depth, probability.log_yes, color, constants(call).depth_gain);
    }
  }

  INLINE void blend(Ints eligible, Reals z, Reals log_probability, const Reals color[3], Real gain) {
    z = select(eligible, z, nearest);
    Reals closer = lesser(z, nearest);
    Reals of_others = (closer - nearest) * gain + peak;
    Reals own = select(eligible, (closer - z) * gain + log_probability, reals(-__builtin_inf()));
    nearest = closer;
    peak = greater(own, of_others);
    Reals lighter = exp_of(lesser(own, of_others) - peak);
    Reals kept = select(own > of_others, lighter, reals(1)),
          weight = select(own > of_others, reals(1), lighter);
    total = total * kept + weight;
    for (int i = 0; i < 3; ++i) rgb[i] = rgb[i] * kept + keep(eligible, weight * color[i]);
  }

  INLINE Reals opacity(const Call& call) const {
    if (call.alpha == Alpha::prod) return 1 - exp_of(alpha);
    if (call.alpha == Alpha::sum) return alpha / Real(greater<int64_t>(call.count, 1));
    return keep(alpha > Real(0.5), reals(1));
  }
};

NOINLINE void sum_tile(const Call& shared, const Tile& tile, Sums* __restrict sums) {
  const Call call = shared;  // a copy that no store can alias
  for (int block = 0; block < kBlocks; ++block) sums[block].clear(constants(call));
  for (const int32_t* index = tile.first; index < tile.last; ++index) {
    const Face face(call, row_of(call, tile.item * call.count + *index));
    const Box& box = tile.boxes[*index];
    Box part{greater(box.top, tile.top), lesser(box.bottom, tile.top + kTile), greater(box.left, tile.left),
             lesser(box.right, tile.left + kTile)};
    for_blocks(part, call.size, [&](int row, int column, Reals x, Reals y, Ints inside) {
      const Coverage coverage(call, face, x, y, inside);
      if (bits(coverage.live)) sums[block_in_tile(row, column)].add(call, face, *index, coverage);
    });
  }
}

// Moves one block to or from the planes of an image, less the lanes beyond its edges.
class Place {
 public:
  Place(const Call& call, const Tile& tile, int block) : item_(tile.item), size_(call.size) {
    int row = tile.top + block / kBlocksAcross * kBlockHeight;
    int column = tile.left + block % kBlocksAcross * kBlockWidth;
    offset_ = row * size_ + column;
    height_ = lesser(kBlockHeight, call.size - row);
    width_ = lesser(kBlockWidth, call.size - column);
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
    int64_t start = (item_ * channels + channel) * size_ * size_ + offset_;
    auto over = [&](int height, int width) {
      for (int down = 0; down < height; ++down) {
        for (int across = 0; across < width; ++across) {
          visit(down * kBlockWidth + across, start + down * size_ + across);
        }
      }
    };
    height_ == kBlockHeight&& width_ == kBlockWidth ? over(kBlockHeight, kBlockWidth) : over(height_, width_);
  }

  int64_t item_, size_, offset_;
  int height_, width_;
};

void render(const Call& call, const Tile& tile) {
  Sums sums[kBlocks];
  sum_tile(call, tile, sums);
  for (int block = 0; block < kBlocks; ++block) {
    const Sums& own = sums[block];
    const Place place(call, tile, block);
    Real* rgba = static_cast<Real*>(call.rgba);
    for (int i = 0; i < 3; ++i) place.write(rgba, 4, i, own.rgb[i] / own.total);
    place.write(rgba, 4, 3, own.opacity(call));
    Reals depth = select(own.winner, reals(constants(call).depth_background), own.depth);
    place.write(static_cast<Real*>(call.depth), 1, 0, depth);
    place.write(call.winners, 1, 0, own.winner);
  }
}

}  // namespace
}  // namespace gridtruth::mesh
