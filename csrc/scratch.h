// Memory for a call's own use.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

#include "call.h"

namespace gridtruth {

// Fresh memory otherwise takes a page fault every 4 kB, which can cost more than computing what it holds.
inline void prefer_huge_pages([[maybe_unused]] char* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 1 << 21;
  if (!data || uintptr_t(bytes) < 2 * kHugePage) return;
  uintptr_t begin = (uintptr_t(data) + kHugePage - 1) & -kHugePage,
            end = (uintptr_t(data) + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Buffers of one size, uninitialised, that each start on a cache line.
class Buffers {
 public:
  Buffers(int64_t count, int64_t bytes) : stride_((bytes + 63) / 64 * 64) {
    if (!count || !bytes) return;
    memory_.reset(new char[count * stride_ + 63]);
    prefer_huge_pages(memory_.get(), count * stride_);
  }

  char* operator[](int64_t index) const {
    return memory_ ? memory_.get() + (-uintptr_t(memory_.get()) & 63) + index * stride_ : nullptr;
  }

  // Adds elements `begin` to `end` of the first `count` buffers to those of `total`, in order.
  void add_to(char* total, Dtype dtype, int64_t count, int64_t begin, int64_t end) const {
    auto add = [&](auto* __restrict to) {
      for (int64_t buffer = 0; buffer < count; ++buffer) {
        const auto* from = reinterpret_cast<decltype(to)>((*this)[buffer]);
        for (int64_t index = begin; index < end; ++index) to[index] += from[index];
      }
    };
    dtype == Dtype::f32 ? add(reinterpret_cast<float*>(total)) : add(reinterpret_cast<double*>(total));
  }

 private:
  int64_t stride_;
  std::unique_ptr<char[]> memory_;
};

}  // namespace gridtruth
