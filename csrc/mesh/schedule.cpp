// Sorts faces into tiles, and deals tiles and faces out to threads.
#include "schedule.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "../scratch.h"
#include "../threads.h"

namespace gridtruth::mesh {
namespace {

// Runs work(begin, end, thread) over [0, count) in pieces of `step`. Their costs differ, so each thread takes
// the next.
template <class Work>
void share_out(int64_t count, int64_t step, int threads, Work work) {
  std::atomic<int64_t> taken{0};
  run_tasks(int(std::clamp<int64_t>((count + step - 1) / step, 1, threads)), [&](int thread) {
    for (int64_t begin; (begin = taken.fetch_add(step)) < count;) {
      work(begin, std::min(begin + step, count), thread);
    }
  });
}

// Every tile's faces, by a counting sort: no tile is ever full.
class Bins {
 public:
  Bins(const Kernels& kernels, const Call& call, int threads)
      : boxes(call.batch * call.count), call_(call), starts_(call.batch * call.down * call.across + 2) {
    share_out(boxes.size(), 4096, threads,
              [&](int64_t begin, int64_t end, int) { kernels.bound(call, begin, end, boxes.data()); });
    for_entries([&](int64_t tile, int32_t) { ++starts_[tile + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    entries_.resize(starts_.back());
    // Filling moves each tile's start from the slot after its own to where the next tile starts.
    for_entries([&](int64_t tile, int32_t face) { entries_[starts_[tile + 1]++] = face; });
  }

  void for_tiles(decltype(Kernels::render) kernel, int threads, const Buffers& scratch) const {
    const int64_t down = call_.down, across = call_.across;
    share_out(call_.batch * down * across, 2, threads, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t item = index / (down * across);
        const Tile tile{item,
                        int(index / across % down) * kTile,
                        int(index % across) * kTile,
                        entries_.data() + starts_[index],
                        entries_.data() + starts_[index + 1],
                        boxes.data() + item * call_.count};
        kernel(call_, tile, scratch[thread]);
      }
    });
  }

  std::vector<Box> boxes;

 private:
  template <class Visit>
  void for_entries(Visit visit) const {
    for (int64_t item = 0; item < call_.batch; ++item) {
      for (int32_t face = 0; face < call_.count; ++face) {
        const Box& box = boxes[item * call_.count + face];
        for (int row = box.top / kTile; row * kTile < box.bottom; ++row) {
          for (int column = box.left / kTile; column * kTile < box.right; ++column) {
            visit((item * call_.down + row) * call_.across + column, face);
          }
        }
      }
    }
  }

  const Call& call_;
  std::vector<int64_t> starts_;
  std::vector<int32_t> entries_;
};

struct alignas(64) CacheLine {
  char bytes[64];
};

Buffers scratch_for(const Call& call, int threads, int real_bytes) {
  return {threads, int64_t(call.channels) * kTile * kTile * real_bytes};
}

}  // namespace

void forward(const Kernels& kernels, const Call& call, int threads, int real_bytes) {
  Bins(kernels, call, threads).for_tiles(kernels.render, threads, scratch_for(call, threads, real_bytes));
}

void backward(const Kernels& kernels, Call call, int threads, int real_bytes) {
  int64_t pixels = call.batch * call.down * call.across * kTile * kTile;
  // Left uninitialised, so that the pages of empty tiles are never touched.
  std::unique_ptr<CacheLine[]> records(
      new CacheLine[pixels * record_planes(call.channels) * real_bytes / sizeof(CacheLine)]);
  call.records = records.get();
  const Bins bins(kernels, call, threads);
  const Buffers scratch = scratch_for(call, threads, real_bytes);
  bins.for_tiles(kernels.record, threads, scratch);
  const int64_t faces = bins.boxes.size();
  share_out(faces, std::clamp<int64_t>(faces / (16 * threads), 1, 256), threads,
            [&](int64_t begin, int64_t end, int thread) {
              for (int64_t face = begin; face < end; ++face)
                kernels.differentiate(call, face, bins.boxes[face], scratch[thread]);
            });
}

}  // namespace gridtruth::mesh
