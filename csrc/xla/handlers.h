// The kernels' binding for XLA. jax_impl/_ops/native.py writes the calls.
#pragma once

#include <vector>

#include "abi.h"

namespace gridtruth::xla {

struct Target {
  const char* name;
  abi::Handler* handler;
};

std::vector<Target> targets();

// How many of XLA's calls have finished on each instruction set.
std::vector<int64_t> count_calls();

}  // namespace gridtruth::xla
