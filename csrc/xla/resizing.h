// Resizing's binding for XLA. jax_impl/_ops/native.py writes the calls.
#pragma once

#include "frame.h"

namespace gridtruth::xla {

// The first argument and the result are (outer, *S, inner). Then each axis has its band's pixels and weights.
void resize_items(Frame& frame, int instruction_set);

}  // namespace gridtruth::xla
