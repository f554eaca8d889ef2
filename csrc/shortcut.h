// Decides whether the kernels in linear/ can take a call's spans.
#pragma once

#include "call.h"

namespace gridtruth {

bool suits_shortcut(const Call& call);

// Sets `linear` and `tents` in a call that suits the shortcut.
void take_shortcut(const LinearKernels* kernels, Call& call);

}  // namespace gridtruth
