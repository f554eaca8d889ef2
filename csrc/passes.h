// Runs the kernels over all of a call's points, on the images as they lie in memory.
#pragma once

#include "call.h"
#include "scratch.h"

namespace gridtruth {

void forward_pass(const Kernels& kernels, const Call& call, int threads);

// On one thread it allocates nothing, and so cannot throw.
void backward_pass(const Kernels& kernels, const Call& call, int threads);

// Whether neighbouring points read rows that lie far apart, judged by a few of them.
bool is_scattered(const Kernels& kernels, const Call& call);

// Adds the first `count` buffers to `total`, in order.
void add_up(char* total, Dtype dtype, int64_t elements, const Buffers& buffers, int64_t count, int threads);

}  // namespace gridtruth
