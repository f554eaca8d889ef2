// The backward pass, in two steps. Each tile is summed again, and leaves a record of each pixel. Each face
// then gathers its own gradient from the records, so no two threads add to one number.
#pragma once

#include "tile.h"

namespace gridtruth::mesh {
namespace {

// What one block of pixels keeps. A `ChannelRecord` for each channel follows it.
struct Record {
  Reals nearest, peak;
  Reals grad_alpha;  // the incoming gradient, times the transparency, or over the count of faces
  Ints winner;
};

struct ChannelRecord {
  Reals color;
  Reals grad_color;  // the incoming gradient, over the total weight
};
static_assert(sizeof(Record) + 3 * sizeof(ChannelRecord) == record_planes(3) * sizeof(Reals));

INLINE Record* record_of(const Call& call, int64_t item, unsigned row, unsigned column, int block) {
  int64_t tile = (item * call.down + row / kTile) * call.across + column / kTile;
  Reals* planes = static_cast<Reals*>(call.records) + (tile * kBlocks + block) * record_planes(call.channels);
  return reinterpret_cast<Record*>(planes);
}

void record(const Call& call, const Tile& tile, void* scratch) {
  if (tile.first == tile.last) return;  // no face will look here
  Sums sums[kBlocks];
  Reals* colors = static_cast<Reals*>(scratch);
  const int channels = call.channels;
  sum_tile(call, tile, sums, colors);
  for (int block = 0; block < kBlocks; ++block) {
    const Sums& own = sums[block];
    const Place place(call, tile, block);
    auto incoming = [&](int channel) INLINED {
      return place.read(static_cast<const Real*>(call.weights), channels + 1, channel);
    };
    Record* out = record_of(call, tile.item, tile.top, tile.left, block);
    *out = {own.nearest, own.peak, Reals{}, own.winner};
    if (call.alpha == Alpha::prod) out->grad_alpha = incoming(channels) * exp_of(own.alpha);
    if (call.alpha == Alpha::sum) out->grad_alpha = incoming(channels) / Real(call.count);
    auto* of_channel = reinterpret_cast<ChannelRecord*>(out + 1);
    for (int i = 0; i < channels; ++i) of_channel[i] = {*colors++ / own.total, incoming(i) / own.total};
  }
}

// One face's gradient, lane by lane. `grad_v` is the derivative of the loss with respect to `v`.
class FaceGradient {
 public:
  // `colors` has room for three vertices' channels.
  INLINE FaceGradient(const Call& call, const Face& face, Real* row, Reals* colors)
      : call_(call), face_(face), row_(row), colors_(colors) {
    for (int column = 0; column < summed_colors(); ++column) colors_[column] = Reals{};
  }

  INLINE void add(int32_t index, const Coverage& coverage, const Record& record) {
    const Probability probability(coverage.logit);
    Reals grad_logit = record.grad_alpha * probability.yes, grad_w[3] = {};
    if (call_.alpha == Alpha::sum) grad_logit *= probability.no;
    bool colors = face_.gives_color && add_color(index, coverage, probability, record, grad_logit, grad_w);

    Reals twice_grad_s = keep(coverage.live, grad_logit) * (2 * constants(call_).edge_gain);
    Ints unclaimed = coverage.live;
    for (int k = 0; k < 3 && call_.distance != Distance::hard; ++k) {
      Ints is_least = unclaimed & (coverage.measure[k] == coverage.least);
      unclaimed &= ~is_least;
      if (call_.distance == Distance::barycentric) {
        grad_w[k] += keep(is_least, twice_grad_s * magnitude(coverage.least));
      } else {
        // The nearest point is a minimum, so its sliding along the edge changes nothing.
        Reals pull = keep(is_least, select(coverage.covers, twice_grad_s, -twice_grad_s));
        move(k, pull * (1 - coverage.share[k]), coverage.rx[k], coverage.ry[k]);
        move(next(k), pull * coverage.share[k], coverage.rx[k], coverage.ry[k]);
      }
    }
    if (colors || call_.distance == Distance::barycentric) add_barycentrics(coverage, grad_w);
  }

  INLINE void write() const {
    for (int column = 0; column < kGeometry; ++column) row_[column] = sum(geometry_[column]);
    for (int column = 0; column < summed_colors(); ++column) row_[kGeometry + column] = sum(colors_[column]);
  }

 private:
  // A texture of several texels has its gradient added in place instead.
  INLINE int summed_colors() const {
    return call_.channels * (call_.texture_side == 0 ? 3 : call_.texture_side == 1 ? 1 : 0);
  }

  static Real sum(Reals lanes) {
    Real total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += lanes[lane];
    return total;
  }

  INLINE void move(int k, Reals amount, Reals x, Reals y) {
    geometry_[3 * k] = multiply_add(amount, x, geometry_[3 * k]);
    geometry_[3 * k + 1] = multiply_add(amount, y, geometry_[3 * k + 1]);
  }

  // False if the face has no weight in any of these pixels.
  INLINE bool add_color(int32_t index, const Coverage& coverage, const Probability& probability,
                        const Record& record, Reals& grad_logit, Reals grad_w[3]) {
    const Surface surface(call_, face_, coverage);
    const Real gain = constants(call_).depth_gain;
    Reals weight = keep(record.winner == index, reals(1));
    if (!call_.hard_rgb) {
      Reals exponent = (record.nearest - surface.depth) * gain + probability.log_yes - record.peak;
      weight = keep(surface.eligible, exp_of(lesser(exponent, Reals{})));
    }
    Ints weighs = weight > 0;
    if (!bits(weighs)) return false;

    const auto* of_channel = reinterpret_cast<const ChannelRecord*>(&record + 1);
    auto grad_color = [&](int i) INLINED { return keep(weighs, of_channel[i].grad_color * weight); };
    Reals grad_c[3] = {};
    add_texture(surface, weighs, grad_color, grad_c);
    if (!call_.hard_rgb) {
      Reals grad_exponent{};
      surface.for_colors(call_, face_, [&](int i, Reals color) INLINED {
        grad_exponent += keep(weighs, grad_color(i) * (color - of_channel[i].color));
      });
      grad_logit += grad_exponent * probability.no;
      Reals grad_depth = grad_exponent * -gain, depth = keep(weighs, surface.depth);
      for (int k = 0; k < 3; ++k) {
        Reals ratio = depth * face_.inverse_z[k];
        geometry_[3 * k + 2] += grad_depth * (ratio * ratio * surface.c[k]);
        // Adding the same to each `grad_c` changes nothing, and 1 makes them small.
        grad_c[k] += grad_depth * (depth * (1 - ratio));
      }
    }
    Reals mean = grad_c[0] * surface.c[0] + grad_c[1] * surface.c[1] + grad_c[2] * surface.c[2];
    for (int k = 0; k < 3; ++k) {
      Ints unclamped = weighs & (coverage.w[k] >= 0) & (coverage.w[k] <= 1);
      grad_w[k] = keep(unclamped, (grad_c[k] - mean) * surface.inverse_total);
    }
    return true;
  }

  template <class GradColor>
  INLINE void add_texture(const Surface& surface, Ints weighs, GradColor grad_color, Reals grad_c[3]) {
    const int channels = call_.channels;
    if (call_.texture_side == 0) {
      for (int i = 0; i < channels; ++i) {
        Reals grad = grad_color(i);
        for (int k = 0; k < 3; ++k) {
          colors_[channels * k + i] += grad * surface.c[k];
          grad_c[k] += grad * face_.texture[channels * k + i];
        }
      }
    } else if (call_.texture_side == 1) {
      for (int i = 0; i < channels; ++i) colors_[i] += grad_color(i);
    } else {
      for (unsigned lanes = bits(weighs); lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        Real* target = row_ + kGeometry + channels * int64_t(surface.texel[lane]);
        for (int i = 0; i < channels; ++i) target[i] += grad_color(i)[lane];
      }
    }
  }

  // w is a cross product over the area.
  INLINE void add_barycentrics(const Coverage& coverage, const Reals grad_w[3]) {
    Reals grad_area{};
    for (int k = 0; k < 3; ++k) {
      Reals grad_cross = grad_w[k] * face_.inverse_area;
      grad_area -= keep(grad_w[k] != 0, grad_cross * coverage.w[k]);
      move(next(k), grad_cross, coverage.dy[next(k + 1)], -coverage.dx[next(k + 1)]);
      move(next(k + 1), grad_cross, -coverage.dy[next(k)], coverage.dx[next(k)]);
    }
    for (int k = 0; k < 3; ++k) move(k, grad_area, reals(-face_.ey[next(k)]), reals(face_.ex[next(k)]));
  }

  const Call& call_;
  const Face& face_;
  Real* row_;
  Reals* colors_;
  Reals geometry_[kGeometry] = {};
};

template <bool kRgb>
NOINLINE void sum_pixels(const Call& shared, int64_t index, Box box, Reals* __restrict colors) {
  const Call call = own_copy<kRgb>(shared);
  Real* row = static_cast<Real*>(call.gradient) + index * call.row;
  std::memset(row, 0, call.row * sizeof(Real));
  if (box.top == box.bottom) return;
  const Face face(call, row_of(call, index));
  const int64_t item = index / call.count;
  FaceGradient gradient(call, face, row, colors);
  for_blocks(call, box, [&](int top, int left, Reals x, Reals y, Ints inside) INLINED {
    const Coverage coverage(call, face, x, y, inside);
    if (!bits(coverage.live)) return;
    const Record& record = *record_of(call, item, top, left, block_in_tile(top, left));
    gradient.add(int32_t(index - item * call.count), coverage, record);
  });
  gradient.write();
}

void differentiate(const Call& call, int64_t index, Box box, void* scratch) {
  (call.channels == 3 ? sum_pixels<true> : sum_pixels<false>)(call, index, box, static_cast<Reals*>(scratch));
}

}  // namespace
}  // namespace gridtruth::mesh
