#pragma once

#include "call.h"

namespace gridtruth {

void forward(const Kernels& kernels, Call call, int threads);
void backward(const Kernels& kernels, Call call, int threads);
void prefilter(const Kernels& kernels, const Lines& lines, int threads);

}  // namespace gridtruth
