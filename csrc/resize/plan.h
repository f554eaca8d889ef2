// Prepares banded matrices for the kernels, and runs them on threads. It knows no binding.
#pragma once

#include <vector>

#include "../scratch.h"
#include "call.h"

namespace gridtruth::resize {

// From `n` pixels to `m`. Both arrays are dense (m, taps). A row may name a pixel more than once.
struct Band {
  int64_t n, m, taps;
  const int64_t* pixels;
  const double* weights;
};

// `instruction_set` counts from the baseline, and must be one that this processor has.
const Kernels& kernels_for(int instruction_set, Dtype dtype);

class Plan {
 public:
  // It copies what it needs, and throws std::invalid_argument for a band that reaches outside its axis.
  Plan(const Kernels& kernels, std::vector<Band> bands, bool transposed, int64_t inner);
  Plan(const Plan&) = delete;

  // Of one item, in bytes.
  int64_t source_bytes() const;
  int64_t result_bytes() const;

  // Resizes `outer` dense items. The result is the same, to the bit, on any number of threads.
  void run(const char* source, char* result, int64_t outer, int threads) const;

 private:
  struct Matrix {
    std::vector<int64_t> starts;
    std::vector<int32_t> pixels;
    std::vector<double> weights;
    std::vector<float> narrow_weights;
  };
  struct Program {
    std::vector<int64_t> starts;
    std::vector<int32_t> bases, indices;
    std::vector<float> weights;
  };

  static Matrix compress(const Band& band, bool transposed);
  Program pack(int window) const;
  void choose_shuffles();
  void choose_orders();

  const Kernels& kernels_;
  Call call_{};
  Matrix matrices_[kMaxAxes];
  Program program_;
  Buffers steps_{0, 0};
  int64_t scratch_ = 0;  // in elements, for each thread
};

}  // namespace gridtruth::resize
