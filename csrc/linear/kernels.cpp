// A shortcut for the commonest call: linear sampling of a few float32 planes, under `zeros` or `border`.
// There the general kernels spend most of their time on what these leave out. A span that holds anything
// unusual, such as a NaN, is refused and goes to the general kernels.
#include "backward.h"
#include "forward.h"

namespace gridtruth {

const LinearKernels KERNELS[] = {{forward<2>, backward<2>}, {forward<3>, backward<3>}};

}  // namespace gridtruth
