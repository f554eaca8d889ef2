#pragma once

#include "call.h"

namespace gridtruth::mesh {

// The results are the same, to the bit, on any number of threads.
void forward(const Kernels& kernels, const Call& call, int threads, int real_bytes);
void backward(const Kernels& kernels, Call call, int threads, int real_bytes);

}  // namespace gridtruth::mesh
