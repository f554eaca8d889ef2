// The resizing kernels for one instruction set and type. They load whole runs, so they use the widest
// vectors.
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "call.h"

namespace gridtruth::resize {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Real = REAL;
typedef Real Reals __attribute__((vector_size(kVectorBytes)));
typedef int32_t Ints __attribute__((vector_size(kVectorBytes)));
constexpr int kLanes = kVectorBytes / sizeof(Real);
constexpr bool kShuffles = kVectorBytes > 16 && sizeof(Real) == 4;
constexpr int kGroup = 4;                               // slabs that are read side by side
constexpr int kMostTotals = kVectorBytes > 16 ? 8 : 4;  // vectors that are summed in registers

template <class V = Reals>
inline V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline void store(Real* to, Reals value) { std::memcpy(to, &value, sizeof value); }

// `load_some` and `store_some` touch only the first `count` lanes, of 0 to kLanes.
#if defined(__AVX512F__)
static_assert(sizeof(Real) == 4, "float64 uses the AVX2 kernels");
inline Reals load_some(const Real* from, int count) { return _mm512_maskz_loadu_ps((1u << count) - 1, from); }
inline void store_some(Real* to, Reals value, int count) {
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
}
inline Reals multiply_add(Reals a, Reals b, Reals c) { return _mm512_fmadd_ps(a, b, c); }
inline Reals pick(Reals from, Ints index) {
  return _mm512_maskz_permutexvar_ps(0xffff, __m512i(index), from);
}
inline Reals pick(Reals low, Reals high, Ints index) {
  return _mm512_permutex2var_ps(low, __m512i(index), high);
}
#elif defined(__AVX2__)
inline __m256i first_lanes(int count) { return __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count * (8 / kLanes)); }
inline Reals load_some(const Real* from, int count) {
  return Reals(_mm256_maskload_ps(reinterpret_cast<const float*>(from), first_lanes(count)));
}
inline void store_some(Real* to, Reals value, int count) {
  _mm256_maskstore_ps(reinterpret_cast<float*>(to), first_lanes(count), __m256(value));
}
inline Reals multiply_add(Reals a, Reals b, Reals c) {
  if constexpr (sizeof(Real) == 4) return Reals(_mm256_fmadd_ps(__m256(a), __m256(b), __m256(c)));
  return Reals(_mm256_fmadd_pd(__m256d(a), __m256d(b), __m256d(c)));
}
inline Reals pick(Reals from, Ints index) {
  return Reals(_mm256_permutevar8x32_ps(__m256(from), __m256i(index)));
}
inline Reals pick(Reals low, Reals high, Ints index) {
  return Reals(_mm256_blendv_ps(__m256(pick(low, index)), __m256(pick(high, index)), __m256(index << 28)));
}
#else
inline Reals load_some(const Real* from, int count) {
  Reals value{};
  for (int lane = 0; lane < kLanes - 1; ++lane) value[lane] = lane < count ? from[lane] : 0;
  return value;
}
inline void store_some(Real* to, Reals value, int count) {
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) to[lane] = value[lane];
  }
}
inline Reals multiply_add(Reals a, Reals b, Reals c) { return a * b + c; }
#endif

// Lines whose weighted sum is taken as they are read.
template <int kLines>
struct Blend {
  const Real* lines[kLines];
  Real weights[kLines];
};

// Slab k lies at `(k & mask) * length` in each line.
template <int kLines>
struct Slabs {
  Blend<kLines> blend;
  int64_t length;
  int32_t mask;
};

// Asks early for memory that is written in order. The processor alone starts too late after each pause.
inline void fetch_ahead(const Real* now) {
  constexpr uintptr_t kAheadBytes = 4096;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(now) + kAheadBytes));
}

template <int kTaps, bool kAdds, int kLines>
inline void sum_group(Real* to, const Slabs<kLines>& slabs, const int32_t* pixels, const Real* weights) {
  constexpr int kRuns = kTaps * kLines;
  const int64_t length = slabs.length;
  const Real* from[kRuns];
  Reals factors[kRuns];
  for (int run = 0; run < kRuns; ++run) {
    const int tap = run / kLines, line = run % kLines;
    from[run] = slabs.blend.lines[line] + (pixels[tap] & slabs.mask) * length;
    factors[run] = (kLines > 1 ? weights[tap] * slabs.blend.weights[line] : weights[tap]) - Reals{};
  }
  auto sum = [&](int64_t at, auto read) {
    Reals total =
        kAdds ? multiply_add(factors[0], read(from[0] + at), read(to + at)) : factors[0] * read(from[0] + at);
    for (int run = 1; run < kRuns; ++run) total = multiply_add(factors[run], read(from[run] + at), total);
    return total;
  };
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) {
    fetch_ahead(to + at);
    store(to + at, sum(at, [](const Real* p) { return load(p); }));
  }
  if (const int rest = int(length - at))
    store_some(to + at, sum(at, [rest](const Real* p) { return load_some(p, rest); }), rest);
}

// Writes the weighted sum of the slabs that one row of the matrix names.
template <int kLines>
inline void sum_slabs(Real* to, const Slabs<kLines>& slabs, const Stage& stage, int64_t row) {
  constexpr int kTaps = kGroup / kLines;
  const int64_t count = stage.starts[row + 1] - stage.starts[row];
  const int32_t* pixels = stage.pixels + stage.starts[row];
  const Real* weights = static_cast<const Real*>(stage.weights) + stage.starts[row];
  if (!count) return void(std::memset(to, 0, slabs.length * sizeof(Real)));
  const int first = (count - 1) % kTaps + 1;
  if (first == kTaps) {
    sum_group<kTaps, false>(to, slabs, pixels, weights);
  } else if (first == 1) {
    sum_group<1, false>(to, slabs, pixels, weights);
  } else if constexpr (kTaps > 2) {
    first == 2 ? sum_group<2, false>(to, slabs, pixels, weights)
               : sum_group<3, false>(to, slabs, pixels, weights);
  }
  for (int64_t tap = first; tap < count; tap += kTaps)
    sum_group<kTaps, true>(to, slabs, pixels + tap, weights + tap);
}

// Sums each pixel in `kVectors` registers, of which the last may overlap the one before. Unless `kWhole`, it
// is one vector, which the pixel does not fill.
template <int kVectors, bool kWhole, int kLines>
inline void sum_pixels(Real* to, const Blend<kLines> blend, const Stage& stage) {
  const int64_t inner = stage.source_slab, m = stage.m, *starts = stage.starts;
  const int32_t* pixels = stage.pixels;
  const Real* weights = static_cast<const Real*>(stage.weights);
  auto offset = [&](int part) { return part && part == kVectors - 1 ? inner - kLanes : part * kLanes; };
  for (int64_t row = 0, tap = 0; row < m; ++row, to += inner) {
    const int64_t stop = starts[row + 1];
    Reals totals[kVectors];
    for (Reals& total : totals) total = tap < stop ? -Reals{} : Reals{};
    for (; tap < stop; ++tap) {
      for (int line = 0; line < kLines; ++line) {
        const Real* from = blend.lines[line] + pixels[tap] * inner;
        const Reals weight = (kLines > 1 ? weights[tap] * blend.weights[line] : weights[tap]) - Reals{};
        for (int part = 0; part < kVectors; ++part) {
          const Reals value = kWhole ? load(from + offset(part)) : load_some(from, int(inner));
          totals[part] = multiply_add(weight, value, totals[part]);
        }
      }
    }
    for (int part = 0; part < kVectors; ++part)
      kWhole ? store(to + offset(part), totals[part]) : store_some(to, totals[part], int(inner));
  }
}

// For pixels of many channels. Each is finished before the next, since memory is slow unless met in order.
template <int kLines, int kVectors = 1>
void sum_line(Real* to, const Blend<kLines>& blend, const Stage& stage) {
  const int64_t inner = stage.source_slab;
  if (kVectors == 1 && inner < kLanes) return sum_pixels<1, false>(to, blend, stage);
  if (inner <= kVectors * kLanes) return sum_pixels<kVectors, true>(to, blend, stage);
  if constexpr (kVectors < kMostTotals) {
    sum_line<kLines, kVectors + 1>(to, blend, stage);
  } else {
    for (int64_t row = 0; row < stage.m; ++row)
      sum_slabs(to + row * inner, Slabs<kLines>{blend, inner, -1}, stage, row);
  }
}

// One row of the matrix times a line of single elements.
inline Real dot(const Real* line, const Stage& stage, int64_t row) {
  const int64_t count = stage.starts[row + 1] - stage.starts[row];
  const int32_t* pixels = stage.pixels + stage.starts[row];
  const Real* weights = static_cast<const Real*>(stage.weights) + stage.starts[row];
  Real total = count ? -0.0 : 0.0;  // Adding to -0 changes no bit.
  int64_t tap = 0;
  if (count >= kLanes && pixels[count - 1] - pixels[0] == count - 1) {
    Reals totals{};
    for (; tap + kLanes <= count; tap += kLanes)
      totals = multiply_add(load(weights + tap), load(line + pixels[0] + tap), totals);
    for (int lane = 0; lane < kLanes; ++lane) total += totals[lane];
  }
  for (; tap < count; ++tap) total += weights[tap] * line[pixels[tap]];
  return total;
}

#ifdef __AVX2__
template <class Window>
inline void run_steps(const Shuffles program, Real* to, int64_t length, Window window) {
  const int64_t* start = program.starts;
  for (int64_t at = 0; at < length; at += kLanes, ++start) {
    Reals total = -Reals{};
    for (int64_t step = start[0], stop = start[1]; step < stop; ++step) {
      const char* fields = program.steps + step * 2 * kVectorBytes;
      const Reals weights = load(fields + kVectorBytes),
                  taps = window(program.bases[step], load<Ints>(fields));
      total = multiply_add(weights, weights != 0 ? taps : Reals{}, total);
    }
    at + kLanes <= length ? store(to + at, total) : store_some(to + at, total, int(length - at));
  }
}

void shuffle_line(const Shuffles& program, const Real* line, int64_t n, Real* to, int64_t m) {
  if (n <= kLanes) {
    const Reals all = load_some(line, int(n));
    run_steps(program, to, m, [=](int32_t, Ints index) { return pick(all, index); });
  } else if (n <= program.window) {
    const Reals low = load(line), high = load_some(line + kLanes, int(n - kLanes));
    run_steps(program, to, m, [=](int32_t, Ints index) { return pick(low, high, index); });
  } else if (program.window == kLanes) {
    run_steps(program, to, m, [=](int32_t base, Ints index) { return pick(load(line + base), index); });
  } else {
    run_steps(program, to, m, [=](int32_t base, Ints index) {
      return pick(load(line + base), load(line + base + kLanes), index);
    });
  }
}
#endif

void resize_line(const Call& call, const Real* line, Real* to) {
  const Stage& stage = call.stages[call.axes - 1];
  const int64_t inner = stage.source_slab;
#ifdef __AVX2__
  if (kShuffles && call.shuffles.window)
    return shuffle_line(call.shuffles, line, stage.n * inner, to, stage.m * inner);
#endif
  if (inner == 1) {
    for (int64_t row = 0; row < stage.m; ++row) to[row] = dot(line, stage, row);
  } else {
    sum_line(to, Blend<1>{{line}, {1}}, stage);
  }
}

// Whether a row has one tap, and the row before is the same.
inline bool repeats(const Stage& stage, int64_t row) {
  const int64_t tap = stage.starts[row];
  const Real* weights = static_cast<const Real*>(stage.weights);
  return stage.starts[row + 1] == tap + 1 && stage.starts[row - 1] == tap - 1 &&
         stage.pixels[tap] == stage.pixels[tap - 1] && weights[tap] == weights[tap - 1];
}

void resize_slabs(const Call& call, int axis, const Real* source, Real* result, int64_t begin, int64_t end,
                  Real* scratch) {
  const Stage& stage = call.stages[axis];
  const Real* weights = static_cast<const Real*>(stage.weights);
  Real* own = scratch + stage.scratch;
  auto later_axes = [&](const Real* from, Real* to) {
    if (axis + 2 == call.axes) return resize_line(call, from, to);
    resize_slabs(call, axis + 1, from, to, 0, call.stages[axis + 1].m, scratch);
  };
  int32_t held[kMostRing];  // which slab each place of the ring holds
  for (int place = 0; place < stage.ring; ++place) held[place] = -1;
  for (int64_t row = begin; row < end; ++row) {
    Real* to = result + row * stage.result_slab;
    const int64_t first = stage.starts[row], stop = stage.starts[row + 1];
    if (first == stop) {
      std::memset(to, 0, stage.result_slab * sizeof(Real));
    } else if (row > begin && repeats(stage, row)) {
      std::memcpy(to, to - stage.result_slab, stage.result_slab * sizeof(Real));
    } else if (stage.ring) {
      for (int64_t tap = first; tap < stop; ++tap) {
        const int32_t pixel = stage.pixels[tap], place = pixel & (stage.ring - 1);
        if (held[place] != pixel)
          later_axes(source + pixel * stage.source_slab, own + place * stage.result_slab);
        held[place] = pixel;
      }
      sum_slabs(to, Slabs<1>{{{own}, {1}}, stage.result_slab, stage.ring - 1}, stage, row);
    } else if (stop == first + 1 && weights[first] == 1) {
      later_axes(source + stage.pixels[first] * stage.source_slab, to);
    } else if (stop == first + 2 && stage.blends) {
      auto slab = [&](int64_t tap) { return source + stage.pixels[tap] * stage.source_slab; };
      sum_line(to, Blend<2>{{slab(first), slab(first + 1)}, {weights[first], weights[first + 1]}},
               call.stages[axis + 1]);
    } else {
      sum_slabs(own, Slabs<1>{{{source}, {1}}, stage.source_slab, -1}, stage, row);
      later_axes(own, to);
    }
  }
}

void run(const Call& call, const char* source_, char* result_, int64_t begin, int64_t end, char* scratch) {
  const Real* source = reinterpret_cast<const Real*>(source_);
  Real* result = reinterpret_cast<Real*>(result_);
  if (call.axes == 1) return resize_line(call, source, result);
  resize_slabs(call, 0, source, result, begin, end, reinterpret_cast<Real*>(scratch));
}

}  // namespace

const Kernels KERNELS{sizeof(Real), kVectorBytes, kShuffles ? kLanes : 0, run};

}  // namespace gridtruth::resize
