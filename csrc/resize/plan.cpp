#include "plan.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "../threads.h"

namespace gridtruth::resize {
namespace {

constexpr int kMostLanes = 16;
constexpr int64_t kLongest = int64_t(1) << 29;
constexpr double kBytesPerThread = 1 << 18;  // about what waking a thread costs
constexpr int kWidePixelBytes = 96;          // from which memory, and not arithmetic, bounds the last axis

void check(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

// The least ring in which no row's slabs meet, or 0 if it would be too long.
int ring_for(const Stage& stage) {
  int64_t span = 1;
  for (int64_t row = 0; row < stage.m; ++row) {
    const int64_t first = stage.starts[row], stop = stage.starts[row + 1];
    if (first < stop) span = std::max<int64_t>(span, stage.pixels[stop - 1] - stage.pixels[first] + 1);
  }
  int ring = 1;
  while (ring < span && ring < kMostRing) ring *= 2;
  return ring < span ? 0 : ring;
}

// Two bands of one tap, as one band over both their axes.
class Joined {
 public:
  // Short lines leave vectors part empty, and cost more to start than to copy.
  static bool repays(const Band& rows, const Band& columns, int64_t inner, int lanes) {
    constexpr int64_t kMostElements = 1 << 10;  // so that the program of shuffles stays in the first cache
    auto fits = [&](int64_t height, int64_t width) {
      return double(height) * width * inner <= kMostElements;
    };
    return rows.taps == 1 && columns.taps == 1 && 2 * inner <= lanes && fits(rows.n, columns.n) &&
           fits(rows.m, columns.m);
  }

  Band join(const Band& rows, const Band& columns) {
    for (int64_t row = 0; row < rows.m; ++row) {
      for (int64_t column = 0; column < columns.m; ++column) {
        pixels_.push_back(rows.pixels[row] * columns.n + columns.pixels[column]);
        weights_.push_back(rows.weights[row] * columns.weights[column]);
      }
    }
    return {rows.n * columns.n, rows.m * columns.m, 1, pixels_.data(), weights_.data()};
  }

 private:
  std::vector<int64_t> pixels_;
  std::vector<double> weights_;
};

void check_band(const Band& band) {
  check(band.n >= 1 && band.m >= 1 && band.taps >= 1 && std::max(band.n, band.m) <= kLongest,
        "an axis is empty or too long");
  for (int64_t at = 0; at < band.m * band.taps; ++at)
    check(band.pixels[at] >= 0 && band.pixels[at] < band.n, "a tap lies outside its axis");
}

}  // namespace

const Kernels& kernels_for(int instruction_set, Dtype dtype) {
  check(dtype == Dtype::f32 || dtype == Dtype::f64, "resizing takes float32 or float64");
  const bool wide = dtype == Dtype::f64;
#ifdef __x86_64__
  if (instruction_set > 0) return wide ? avx2_double : instruction_set > 1 ? avx512_float : avx2_float;
#endif
  return wide ? baseline_double : baseline_float;
}

// Sorts the taps by row and pixel, joins those that meet, and drops those of weight 0.
Plan::Matrix Plan::compress(const Band& band, bool transposed) {
  const int64_t rows = transposed ? band.n : band.m;
  auto for_each_tap = [&](auto visit) {
    for (int64_t index = 0, at = 0; index < band.m; ++index) {
      for (int64_t tap = 0; tap < band.taps; ++tap, ++at) {
        const int64_t pixel = band.pixels[at];
        if (band.weights[at] != 0)
          visit(transposed ? pixel : index, transposed ? index : pixel, band.weights[at]);
      }
    }
  };
  std::vector<int64_t> ends(rows + 1);
  for_each_tap([&](int64_t row, int64_t, double) { ++ends[row + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<std::pair<int32_t, double>> taps(ends[rows]);
  for_each_tap(
      [&](int64_t row, int64_t pixel, double weight) { taps[ends[row]++] = {int32_t(pixel), weight}; });

  Matrix matrix{{0}, {}, {}, {}};
  for (int64_t row = 0, tap = 0; row < rows; ++row) {
    std::sort(taps.begin() + tap, taps.begin() + ends[row]);
    while (tap < ends[row]) {
      const int32_t pixel = taps[tap].first;
      double weight = 0;
      while (tap < ends[row] && taps[tap].first == pixel) weight += taps[tap++].second;
      if (weight != 0) matrix.pixels.push_back(pixel), matrix.weights.push_back(weight);
    }
    matrix.starts.push_back(matrix.pixels.size());
  }
  matrix.narrow_weights.assign(matrix.weights.begin(), matrix.weights.end());
  return matrix;
}

Plan::Plan(const Kernels& kernels, std::vector<Band> bands, bool transposed, int64_t inner)
    : kernels_(kernels) {
  check(!bands.empty() && bands.size() <= kMaxAxes && inner >= 1, "no such kernel");
  for (const Band& band : bands) check_band(band);
  Joined joined;
  if (bands.size() > 1 && Joined::repays(bands.end()[-2], bands.back(), inner, kernels.lanes)) {
    bands.end()[-2] = joined.join(bands.end()[-2], bands.back());
    bands.pop_back();
  }
  call_.axes = int(bands.size());
  int64_t source_slab = inner, result_slab = inner;
  for (int axis = call_.axes - 1; axis >= 0; --axis) {
    const Band& band = bands[axis];
    const Matrix& matrix = matrices_[axis] = compress(band, transposed);
    const void* weights = matrix.weights.data();
    if (kernels.real_bytes == 4) weights = matrix.narrow_weights.data();
    const int64_t n = transposed ? band.m : band.n, m = transposed ? band.n : band.m;
    call_.stages[axis] = {
        n, m, source_slab, result_slab, matrix.starts.data(), matrix.pixels.data(), weights, 0, false, 0};
    source_slab *= n, result_slab *= m;
  }
  choose_shuffles();
  choose_orders();
}

// Gives an axis a ring where that is less work. Work counts the vectors that are loaded or stored.
void Plan::choose_orders() {
  auto summing = [&](const Stage& stage, int64_t slab) {
    return double(stage.starts[stage.m] + stage.m) *
           ((slab * kernels_.real_bytes - 1) / kernels_.vector_bytes + 1);
  };
  const Stage& last = call_.stages[call_.axes - 1];
  double later = call_.shuffles.window ? 3.0 * program_.bases.size() : summing(last, last.source_slab);
  for (int axis = call_.axes - 2; axis >= 0; --axis) {
    Stage& stage = call_.stages[axis];
    const int64_t taps = stage.starts[stage.m];
    int64_t most = 0;
    for (int64_t row = 0; row < stage.m; ++row)
      most = std::max(most, stage.starts[row + 1] - stage.starts[row]);
    double before = (most > 1 ? summing(stage, stage.source_slab) : 0) + std::min(stage.m, taps) * later;
    // A ring would leave the memory idle while it is filled.
    const bool streams =
        axis + 2 == call_.axes && most <= 2 && last.source_slab * kernels_.real_bytes >= kWidePixelBytes;
    // Reading two lines doubles the last axis's loads, and not its stores.
    const double blended =
        stage.m * later * (1 + double(last.starts[last.m]) / (last.starts[last.m] + last.m));
    stage.blends = axis + 2 == call_.axes && most == 2 && !call_.shuffles.window && last.source_slab > 1 &&
                   (streams || blended < before);
    if (stage.blends) before = blended;
    const double after = summing(stage, stage.result_slab) + std::min(stage.n, taps) * later;
    stage.ring = after < before && !streams ? ring_for(stage) : 0;
    later = stage.ring ? after : before;
    stage.scratch = scratch_;
    scratch_ +=
        ((stage.ring ? stage.ring * stage.result_slab : stage.source_slab) / kMostLanes + 1) * kMostLanes;
  }
}

// Each step's window begins at the lowest element that a lane still needs, and serves every lane that it can.
Plan::Program Plan::pack(int window) const {
  const Stage& stage = call_.stages[call_.axes - 1];
  const Matrix& matrix = matrices_[call_.axes - 1];
  const int64_t inner = stage.source_slab, length = stage.m * inner, lanes = kernels_.lanes;
  const int64_t last_base = std::max<int64_t>(stage.n * inner - window, 0);
  Program program{{0}, {}, {}, {}};
  for (int64_t at = 0; at < length; at += lanes) {
    int64_t next[kMostLanes]{}, stop[kMostLanes]{}, channel[kMostLanes]{};
    float idle[kMostLanes]{};
    for (int lane = 0; lane < lanes && at + lane < length; ++lane) {
      const int64_t row = (at + lane) / inner;
      next[lane] = stage.starts[row], stop[lane] = stage.starts[row + 1], channel[lane] = (at + lane) % inner;
      // Sums start at -0 and idle steps add -0, which keeps a copied pixel's sign. An empty sum must be +0.
      idle[lane] = next[lane] < stop[lane] ? -0.0f : 0.0f;
    }
    auto wanted = [&](int lane) {
      return next[lane] < stop[lane] ? stage.pixels[next[lane]] * inner + channel[lane] : INT64_MAX;
    };
    for (bool is_first = true;; is_first = false) {
      int64_t base = INT64_MAX;
      for (int lane = 0; lane < lanes; ++lane) base = std::min(base, wanted(lane));
      if (base == INT64_MAX && !is_first) break;
      program.bases.push_back(int32_t(base = std::min(base, last_base)));
      for (int lane = 0; lane < lanes; ++lane) {
        const bool is_served = wanted(lane) < base + window;
        program.indices.push_back(is_served ? int32_t(wanted(lane) - base) : 0);
        program.weights.push_back(is_served ? matrix.narrow_weights[next[lane]++] : idle[lane]);
      }
    }
    program.starts.push_back(program.bases.size());
  }
  return program;
}

// Shuffles serve short slabs, unless the taps of neighbouring results lie too far apart to share a window.
void Plan::choose_shuffles() {
  const Stage& stage = call_.stages[call_.axes - 1];
  const int64_t inner = stage.source_slab, lanes = kernels_.lanes;
  if (2 * inner > lanes || std::max(stage.n, stage.m) * inner > kLongest || stage.n > lanes * stage.m) return;
  Program narrow = pack(lanes), wide = pack(2 * lanes);
  const bool is_wide = 4 * wide.bases.size() < 3 * narrow.bases.size();
  program_ = std::move(is_wide ? wide : narrow);
  const int64_t bytes = 4 * lanes, steps = program_.bases.size();
  steps_ = Buffers(1, 2 * bytes * steps);
  for (int64_t step = 0; step < steps; ++step) {
    std::memcpy(steps_[0] + 2 * step * bytes, &program_.indices[step * lanes], bytes);
    std::memcpy(steps_[0] + (2 * step + 1) * bytes, &program_.weights[step * lanes], bytes);
  }
  program_.indices = std::vector<int32_t>(), program_.weights = std::vector<float>();
  call_.shuffles = {int(is_wide ? 2 * lanes : lanes), program_.starts.data(), program_.bases.data(),
                    steps_[0]};
}

int64_t Plan::source_bytes() const {
  return call_.stages[0].n * call_.stages[0].source_slab * kernels_.real_bytes;
}

int64_t Plan::result_bytes() const {
  return call_.stages[0].m * call_.stages[0].result_slab * kernels_.real_bytes;
}

void Plan::run(const char* source, char* result, int64_t outer, int threads) const {
  const int64_t source_item = source_bytes(), result_item = result_bytes();
  const int64_t rows = call_.axes == 1 ? 1 : call_.stages[0].m, total = outer * rows;
  if (!total) return;
  const double useful =
      std::min(double(outer) * (source_item + result_item) / kBytesPerThread, double(total));
  const int tasks = int(std::clamp(useful, 1.0, double(std::max(threads, 1))));
  const Buffers scratch(tasks, scratch_ * kernels_.real_bytes);
  prefer_huge_pages(result, outer * result_item);
  run_tasks(tasks, [&](int task) {
    const int64_t begin = total * task / tasks, end = total * (task + 1) / tasks;
    for (int64_t item = begin / rows; item * rows < end; ++item) {
      kernels_.run(call_, source + item * source_item, result + item * result_item,
                   std::max<int64_t>(begin - item * rows, 0), std::min(end - item * rows, rows),
                   scratch[task]);
    }
  });
}

}  // namespace gridtruth::resize
