// The spline prefilter: per pole, a decaying running sum each way. Many lines advance together, one per lane.
#pragma once

#include <cstdlib>

#include "locate.h"

namespace gridtruth {
namespace {

INLINE int64_t fold_index(int64_t index, int64_t length, Padding padding) {
  int64_t repeat = period(padding, length);
  index = (index % repeat + repeat) % repeat;
  return index < length ? index : repeat - (padding == Padding::reflect) - index;
}

// After this many steps, where a running sum started is lost in rounding.
INLINE int64_t reach_of(double pole) {
  return int64_t(__builtin_log(kIsFloat ? 0x1p-26 : 0x1p-55) / __builtin_log(-pole)) + 1;
}

// `line` has room for the reach on both sides.
template <int N>
INLINE void filter(Real (*line)[N], int64_t length, Padding padding, double exact_pole) {
  const int64_t reach = reach_of(exact_pole);
  for (int64_t step = 1; step <= reach; ++step) {
    std::memcpy(line[-step], line[fold_index(-step, length, padding)], sizeof line[0]);
    std::memcpy(line[length - 1 + step], line[fold_index(length - 1 + step, length, padding)],
                sizeof line[0]);
  }
  const Real pole = Real(exact_pole), gain = Real((1 - exact_pole) * (1 - exact_pole));
  Real total[N] = {};
  for (int64_t index = -reach; index < length + reach; ++index) {
    for (int lane = 0; lane < N; ++lane)
      line[index][lane] = total[lane] = multiply_add(pole, total[lane], line[index][lane]);
  }
  for (Real& value : total) value = 0;
  for (int64_t index = length + reach - 1; index >= 0; --index) {
    for (int lane = 0; lane < N; ++lane)
      line[index][lane] = total[lane] = multiply_add(pole, total[lane], gain * line[index][lane]);
  }
}

template <bool kWrite, int N>
INLINE void transfer_lines(const Lines& lines, int64_t first, int count, Real (*buffer)[N]) {
  Real* starts[N];
  for (int lane = 0; lane < count; ++lane) {
    int64_t line = first + lane;
    starts[lane] = reinterpret_cast<Real*>(lines.data) + line / lines.inner * lines.length * lines.inner +
                   line % lines.inner;
  }
  if (count == N && starts[N - 1] == starts[0] + N - 1) {
    for (int64_t index = 0; index < lines.length; ++index) {
      Real* row = starts[0] + index * lines.inner;
      std::memcpy(kWrite ? row : buffer[index], kWrite ? buffer[index] : row, sizeof buffer[0]);
    }
    return;
  }
  constexpr int kPiece = 64;  // of each line at a time, so that the buffer's part stays in the cache
  for (int64_t piece = 0; piece < lines.length; piece += kPiece) {
    for (int lane = 0; lane < count; ++lane) {
      for (int64_t index = piece, end = lesser(piece + kPiece, lines.length); index < end; ++index) {
        move<kWrite>(starts[lane][index * lines.inner], buffer[index][lane]);
      }
    }
  }
}

template <int N>
bool prefilter_groups(const Lines& lines, int64_t begin, int64_t end) {
  int64_t reach = 0;
  for (int pole = 0; pole < lines.pole_count; ++pole) reach = greater(reach, reach_of(lines.poles[pole]));
  auto* memory = static_cast<Real(*)[N]>(std::calloc(lines.length + 2 * reach, sizeof(Real[N])));
  if (!memory) return false;
  for (int64_t first = begin; first < end; first += N) {
    int count = int(lesser<int64_t>(N, end - first));
    transfer_lines<false>(lines, first, count, memory + reach);
    for (int pole = 0; pole < lines.pole_count; ++pole)
      filter(memory + reach, lines.length, lines.padding, lines.poles[pole]);
    transfer_lines<true>(lines, first, count, memory + reach);
  }
  std::free(memory);
  return true;
}

bool prefilter(const Lines& lines, int64_t begin, int64_t end) {
  constexpr int kGroup = 4 * kLanes;  // enough independent sums to hide each one's latency
  return end - begin < kGroup / 4 ? prefilter_groups<1>(lines, begin, end)
                                  : prefilter_groups<kGroup>(lines, begin, end);
}

}  // namespace
}  // namespace gridtruth
