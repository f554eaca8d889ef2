// The sampler's entrance, which every binding uses. It checks everything that an address is computed from,
// and throws `std::invalid_argument` before it touches any memory.
#pragma once

#include <cstddef>
#include <vector>

#include "view.h"

namespace gridtruth {

constexpr int64_t kMaxLength = int64_t(1) << 29;

// The numbers are those of `encode` in gridtruth/_kernels/lowering.py.
Spec decode_spec(const double* numbers, size_t count);

// Values are (N, C, *P), images (N or 1, C, *S), coords (N or 1, *P, D), and a fill is (N or 1, C).
void sample_forward(int instruction_set, int threads, const Spec& spec, const View& values, const View& image,
                    const View& coords, const View& fill, const View& mask);

// Either gradient may be absent. Only `grad_coords` needs the image.
void sample_backward(int instruction_set, int threads, const Spec& spec, const View& values,
                     const View& image, const View& coords, const View& fill, const View& grad_image,
                     const View& grad_coords);

// Turns (outer, length, inner) into spline coefficients along `length`, in place.
void filter_lines(int instruction_set, int threads, const View& lines, const std::vector<double>& poles,
                  int padding);

}  // namespace gridtruth
