// Sorts faces into tiles, and deals tiles and faces out to threads.
#include "schedule.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "../threads.h"

namespace gridtruth::mesh {
namespace {

// Runs work(begin, end) over [0, count) in pieces of `step`. Their costs differ, so each thread takes the
// next.
template <class Work>
void share_out(int64_t count, int64_t step, int threads, Work work) {
  std::atomic<int64_t> taken{0};
  run_tasks(int(std::clamp<int64_t>((count + step - 1) / step, 1, threads)), [&](int) {
    for (int64_t begin; (begin = taken.fetch_add(step)) < count;) work(begin, std::min(begin + step, count));
  });
}

// Every tile's faces, by a counting sort: no tile is ever full.
class Bins {
 public:
  Bins(const Kernels& kernels, const Call& call, int threads)
      : boxes(call.batch * call.count), call_(call), starts_(call.batch * call.tiles * call.tiles + 2) {
    share_out(boxes.size(), 4096, threads,
              [&](int64_t begin, int64_t end) { kernels.bound(call, begin, end, boxes.data()); });
    for_entries([&](int64_t tile, int32_t) { ++starts_[tile + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    entries_.resize(starts_.back());
    // Filling moves each tile's start from the slot after its own to where the next tile starts.
    for_entries([&](int64_t tile, int32_t face) { entries_[starts_[tile + 1]++] = face; });
  }

  void for_tiles(void (*kernel)(const Call&, const Tile&), int threads) const {
    const int64_t side = call_.tiles;
    share_out(call_.batch * side * side, 2, threads, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) {
        int64_t item = tile / (side * side);
        kernel(call_, {item, int(tile / side % side) * kTile, int(tile % side) * kTile,
                       entries_.data() + starts_[tile], entries_.data() + starts_[tile + 1],
                       boxes.data() + item * call_.count});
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
            visit((item * call_.tiles + row) * call_.tiles + column, face);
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

}  // namespace

void forward(const Kernels& kernels, const Call& call, int threads) {
  Bins(kernels, call, threads).for_tiles(kernels.render, threads);
}

void backward(const Kernels& kernels, Call call, int threads, int real_bytes) {
  int64_t pixels = call.batch * call.tiles * call.tiles * kTile * kTile;
  // Left uninitialised, so that the pages of empty tiles are never touched.
  std::unique_ptr<CacheLine[]> records(
      new CacheLine[pixels * kRecordPlanes * real_bytes / sizeof(CacheLine)]);
  call.records = records.get();
  const Bins bins(kernels, call, threads);
  bins.for_tiles(kernels.record, threads);
  const int64_t faces = bins.boxes.size();
  share_out(faces, std::clamp<int64_t>(faces / (16 * threads), 1, 256), threads,
            [&](int64_t begin, int64_t end) {
              for (int64_t face = begin; face < end; ++face)
                kernels.differentiate(call, face, bins.boxes[face]);
            });
}

}  // namespace gridtruth::mesh
