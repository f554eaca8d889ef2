// The kernels for one instruction set and compute type. A mode is a table of weights, and a padding an index
// fold (locate.h).
#include "backward.h"
#include "forward.h"
#include "prefilter.h"

namespace gridtruth {

#ifndef LINEAR
#define LINEAR nullptr
#endif

const Kernels KERNELS{kRealDtype, LINEAR, forward, backward, row_of, interleave, deinterleave, prefilter};

}  // namespace gridtruth
