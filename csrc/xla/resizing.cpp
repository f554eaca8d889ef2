#include "resizing.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "../resize/plan.h"

namespace gridtruth::xla {
namespace {

using resize::Band;
using resize::Plan;
using Key = std::vector<double>;

// Making a plan can take longer than running it, so those of recent calls are kept.
class KeptPlans {
 public:
  std::shared_ptr<const Plan> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(all_.begin(), all_.end(), [&](const Entry& one) { return one.key == key; });
    if (found == all_.end()) return nullptr;
    all_.splice(all_.begin(), all_, found);
    return found->plan;
  }

  void add(const Key& key, std::shared_ptr<const Plan> plan, int64_t taps) {
    const std::lock_guard lock(mutex_);
    all_.push_front({key, std::move(plan), taps});
    taps_ += taps;
    while (all_.size() > kMost || (all_.size() > kLeast && taps_ > kMostTaps))
      taps_ -= all_.back().taps, all_.pop_back();
  }

 private:
  static constexpr size_t kLeast = 2, kMost = 128;  // A training step has a plan and its transpose.
  static constexpr int64_t kMostTaps = 1 << 22;

  struct Entry {
    Key key;
    std::shared_ptr<const Plan> plan;
    int64_t taps;
  };

  std::mutex mutex_;
  std::list<Entry> all_;  // the latest first
  int64_t taps_ = 0;
};

// JAX may have its 64-bit types turned off, so each number of a band comes as two words.
Band take_band(Frame& frame, int64_t n, int64_t m) {
  const View pixels = frame.argument(), weights = frame.argument();
  for (const View* table : {&pixels, &weights}) {
    require(table->dtype == Dtype::u32 && table->rank == 3 && table->shape[0] == m &&
                table->shape[1] == pixels.shape[1] && table->shape[2] == 2 && uintptr_t(table->data) % 8 == 0,
            "a band does not fit its axis");
  }
  return {n, m, pixels.shape[1], reinterpret_cast<const int64_t*>(pixels.data),
          reinterpret_cast<const double*>(weights.data)};
}

}  // namespace

void resize_items(Frame& frame, int instruction_set) {
  const View source = frame.argument(), result = frame.result();
  const int last = source.rank - 1, transposed = frame.integer("transposed");
  require(last >= 2 && result.rank == source.rank && result.dtype == source.dtype &&
              result.shape[0] == source.shape[0] && result.shape[last] == source.shape[last],
          "the result is unlike the images");
  const View &from = transposed ? result : source, &to = transposed ? source : result;

  // The digest stands for the bands' numbers. All that bounds the kernel's reads and writes is added here.
  Key key = frame.numbers("digest");
  std::vector<Band> bands;
  int64_t taps = 0;
  for (int axis = 1; axis < last; ++axis) {
    const Band& band = bands.emplace_back(take_band(frame, from.shape[axis], to.shape[axis]));
    key.push_back(double(band.n)), key.push_back(double(band.m));
    taps += band.m * band.taps;
  }
  frame.require_all_taken();
  for (int64_t number : {source.shape[last], int64_t(last), int64_t(transposed), int64_t(source.dtype),
                         int64_t(instruction_set)})
    key.push_back(double(number));

  // It is never destroyed, as XLA's threads may outlive the module's statics.
  static KeptPlans& kept = *new KeptPlans;
  std::shared_ptr<const Plan> plan = kept.find(key);
  if (!plan) {
    const resize::Kernels& kernels = resize::kernels_for(instruction_set, source.dtype);
    plan = std::make_shared<const Plan>(kernels, bands, transposed, source.shape[last]);
    kept.add(key, plan, taps);
  }
  plan->run(source.data, result.data, source.shape[0], frame.threads());
}

}  // namespace gridtruth::xla
