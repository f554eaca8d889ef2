// What a resizing plan and its kernels say to each other. Plain data only, as in ../call.h.
//
// An array is (outer, n_0, ..., n_last, inner), dense, and each axis n becomes m by a sparse matrix. The axes
// are fused: a slab, which is all that lies at one index of an axis, goes through the later axes while it is
// in the cache, and nothing the size of an image is stored between them.
#pragma once

#include <cstdint>

#include "../call.h"

namespace gridtruth::resize {

constexpr int kMostRing = 64;

struct Stage {
  int64_t n, m;
  int64_t source_slab, result_slab;  // in elements
  // Row i has the taps starts[i] to starts[i + 1]. Their pixels ascend, and no weight is 0.
  const int64_t* starts;
  const int32_t* pixels;
  const void* weights;
  // If 0, source slabs are summed, and the sum goes through the later axes. Otherwise each goes through them
  // first, into a ring of this many (a power of two), and those are summed.
  int ring;
  bool blends;      // whether the last axis reads a pair of slabs itself, in place of their sum
  int64_t scratch;  // where the sum or the ring lies, in elements
};

// The last axis and `inner` together, as a program for vectors of results. Each step loads a window of the
// line, moves one of its elements to every lane, and adds that times a weight.
struct Shuffles {
  int window;             // one vector or two; 0 if there is no program
  const int64_t* starts;  // the first step of each vector of results
  const int32_t* bases;   // where each step's window begins
  const char* steps;      // for each step, a vector of indices and one of weights
};

struct Call {
  int axes;
  Stage stages[kMaxAxes];
  Shuffles shuffles;
};

// For one instruction set and one type.
struct Kernels {
  int real_bytes, vector_bytes;
  int lanes;  // of `Shuffles`; 0 if it takes none
  // Writes slabs `begin` to `end` of the first axis of one item. With one axis, those must be all.
  void (*run)(const Call&, const char* source, char* result, int64_t begin, int64_t end, char* scratch);
};

extern const Kernels baseline_float, baseline_double, avx2_float, avx2_double, avx512_float;

}  // namespace gridtruth::resize
