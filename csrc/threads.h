#pragma once

#include <functional>

namespace gridtruth {

// Runs task(0) to task(count - 1), each once, on up to `count` threads. Tasks must not throw.
void run_tasks(int count, const std::function<void(int)>& task);

// A caller's own threads. While a pool exists, `run_tasks` on the thread that made it uses no others.
class Pool {
 public:
  Pool();
  Pool(const Pool&) = delete;
  virtual ~Pool();

  // Has `work(data)` run once, at some time, on another thread. False if it will never run.
  virtual bool schedule(void (*work)(void*), void* data) noexcept = 0;

 private:
  Pool* const outer_;
};

}  // namespace gridtruth
