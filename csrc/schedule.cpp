// Chooses how a call runs: on how many threads, and on what view or copy of its tensors.
#include "schedule.h"

#include <new>

#include "interleaving.h"
#include "passes.h"
#include "shortcut.h"
#include "spans.h"

namespace gridtruth {
namespace {

constexpr int kLeastLinearPoints = 32;
constexpr double kTapsPerThread = 1 << 16;  // about what waking a thread costs

int useful_threads(double taps, int threads) {
  return int(std::clamp(taps / kTapsPerThread, 1.0, double(std::max(threads, 1))));
}

// Windows are loaded as runs along the last axis, so an image of one column is taken as one row.
void move_single_axes_first(Call& call, Spec& moved) {
  for (int turn = 1; turn < call.spec->ndim && call.size[call.spec->ndim - 1] == 1; ++turn) {
    if (call.spec != &moved) moved = *call.spec, call.spec = &moved;
    auto rotate = [&](auto* axes) { std::rotate(axes, axes + moved.ndim - 1, axes + moved.ndim); };
    rotate(moved.axes), rotate(call.size);
    for (Image* image : {&call.image, &call.mask, &call.grad_image}) rotate(image->strides);
  }
}

void prepend_batch(Points& points, int64_t batch) {
  if (!points.data) return;
  const Points items = points;
  points.rank = 1, points.shape[0] = batch, points.strides[0] = items.batch_stride;
  for (int axis = 0; axis < items.rank; ++axis) append_axis(points, items.shape[axis], items.strides[axis]);
}

// Where each image has few points, spans run across items, so that they and their vectors are full.
void join_items(Call& call) {
  if (call.batch == 1 || call.points >= 2 * kBlock || call.positions >= Positions::affine) return;
  if (call.fill.batch_stride || call.mask.batch_stride) return;
  const int64_t items = std::min(call.batch, kBlock / call.points + 2);
  for (const Image* image : {&call.image, &call.grad_image}) {
    int64_t extent = items * image->batch_stride;
    for (int axis = 0; axis < call.spec->ndim; ++axis)
      extent += (call.size[axis] + kMaxWidth) * image->strides[axis];
    if (extent > INT32_MAX) return;
  }
  for (Points* points : {&call.values, &call.coords, &call.grad_coords}) prepend_batch(*points, call.batch);
  call.joins_items = true;
}

void run(const Kernels& kernels, Call& call, int threads, decltype(&forward_pass) pass) {
  Spec moved;
  move_single_axes_first(call, moved);
  double work = double(call.batch) * call.points * (call.channels + 1) * taps_per_point(call);
  if (call.grad_image.data)
    work += double(call.grad_image.batch_stride ? call.batch : 1) * call.channels * count_pixels(call) / 4;
  threads = useful_threads(work, threads);
  const bool linear = kernels.linear && suits_shortcut(call);
  // Under a smooth warp the shortcut takes a photo's three planes as fast, and needs no copy.
  const int channels = channels_to_interleave(kernels, call);
  if (channels && !(linear && call.spec->ndim == 2 && call.channels <= 3 && !is_scattered(kernels, call)))
    return interleaved_pass(kernels, call, channels, threads);
  Call joined = call;
  join_items(joined);
  // Joining can make the points lie unevenly in memory, and then only the fewest points repay it.
  const bool still_linear = linear && suits_shortcut(joined);
  Call& chosen = linear && !still_linear && call.points >= kLeastLinearPoints ? call : joined;
  if (&chosen == &call || still_linear) take_shortcut(kernels.linear, chosen);
  pass(kernels, chosen, threads);
}

}  // namespace

void forward(const Kernels& kernels, Call call, int threads) { run(kernels, call, threads, forward_pass); }

void backward(const Kernels& kernels, Call call, int threads) { run(kernels, call, threads, backward_pass); }

void prefilter(const Kernels& kernels, const Lines& lines, int threads) {
  constexpr int64_t kGroup = 32;  // lines that fill the kernel's lanes
  int64_t count = lines.outer * lines.inner, groups = (count + kGroup - 1) / kGroup;
  threads = useful_threads(double(count) * lines.length, threads);
  std::atomic<bool> allocated{true};
  run_tasks(threads, [&](int thread) {
    int64_t begin = groups * thread / threads * kGroup;
    int64_t end = std::min(groups * (thread + 1) / threads * kGroup, count);
    if (begin < end && !kernels.prefilter(lines, begin, end)) allocated = false;
  });
  if (!allocated) throw std::bad_alloc();
}

}  // namespace gridtruth
