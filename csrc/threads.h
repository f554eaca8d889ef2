#pragma once

#include <functional>

namespace gridtruth {

// Runs task(0) to task(count - 1), each once, on up to `count` threads. Tasks must not throw.
void run_tasks(int count, const std::function<void(int)>& task);

}  // namespace gridtruth
