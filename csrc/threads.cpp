// Borrows the caller's threads: a `Pool` if it made one, and otherwise PyTorch's OpenMP runtime, found at run
// time. Both spin for a while after their work, so threads of our own would have to fight them for the cores.
#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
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

thread_local Pool* current_pool = nullptr;

// The caller is often one of the pool's threads, and all the others may be callers too. So it waits only for
// tasks that have begun, never for a helper to start. A late helper finds the queue empty, and shares its
// ownership so that it is still there.
void run_on(Pool& pool, int count, const std::function<void(int)>& task) {
  struct Shared {
    const std::function<void(int)>* task;
    int count;
    std::atomic<int> next{0}, done{0};
    std::mutex mutex;
    std::condition_variable finished;

    void drain() {
      for (int index = next++; index < count; index = next++) {
        (*task)(index);
        if (++done < count) continue;
        const std::lock_guard lock(mutex);
        finished.notify_one();
      }
    }
  };
  using Owner = std::shared_ptr<Shared>;
  const Owner shared = std::make_shared<Shared>();
  shared->task = &task, shared->count = count;
  auto help = [](void* owner) { (*std::unique_ptr<Owner>(static_cast<Owner*>(owner)))->drain(); };
  for (int helper = 1; helper < count; ++helper) {
    Owner* owner = new (std::nothrow) Owner(shared);
    if (owner && !pool.schedule(help, owner)) delete owner;
  }
  shared->drain();
  std::unique_lock lock(shared->mutex);
  shared->finished.wait(lock, [&] { return shared->done == count; });
}

}  // namespace

Pool::Pool() : outer_(current_pool) { current_pool = this; }

Pool::~Pool() { current_pool = outer_; }

void run_tasks(int count, const std::function<void(int)>& task) {
  if (count == 1) return task(0);
  if (current_pool) return run_on(*current_pool, count, task);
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
