// Borrows the threads of PyTorch's OpenMP runtime, found at run time. They spin for a while after each of
// its operations, so a pool of our own would have to fight them for the cores.
#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace gridtruth {
namespace {

using GompParallel = void (*)(void (*)(void*), void*, unsigned threads, unsigned flags);

// A forked child inherits OpenMP's records of its threads but not the threads, and would wait for ever.
std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

struct Queue {
  const std::function<void(int)>& task;
  int count;
  std::atomic<int> next{0};

  static void drain(void* self) {
    Queue& queue = *static_cast<Queue*>(self);
    for (int index = queue.next++; index < queue.count; index = queue.next++) queue.task(index);
  }
};

}  // namespace

void run_tasks(int count, const std::function<void(int)>& task) {
  if (count == 1) return task(0);
  static const auto parallel = reinterpret_cast<GompParallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  Queue queue{task, count};
  // The team keeps its usual size: OpenMP would stop and start threads to follow ours.
  if (parallel && !forked) return parallel(Queue::drain, &queue, 0, 0);

  std::vector<std::thread> helpers;
  helpers.reserve(count - 1);
  try {
    for (int index = 1; index < count; ++index) helpers.emplace_back(Queue::drain, &queue);
  } catch (const std::system_error&) {
    // Fewer threads drain the same queue.
  }
  Queue::drain(&queue);
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace gridtruth
