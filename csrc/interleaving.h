// Samples planar images through a channels-last copy, a few channels at a time. A point then reads one run
// per tap for all of them, where planes cost a load, and often a cache miss, for each.
#pragma once

#include "call.h"

namespace gridtruth {

// How many channels a copy should hold, or 0 if copying would not repay.
int channels_to_interleave(const Kernels& kernels, const Call& call);

// The backward pass if the call has a gradient to write, and otherwise the forward pass.
void interleaved_pass(const Kernels& kernels, const Call& call, int channels, int threads);

}  // namespace gridtruth
