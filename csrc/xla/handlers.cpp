// Every array here starts with the same number of batch axes, one per `vmap`. Along each it has either the
// batch's length, or length 1 and is then shared. The kernels take one batch axis, so the last axes that lie
// evenly in every array become that, and any others are looped over.
#include "handlers.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <initializer_list>

#include "../instruction_sets.h"
#include "../passes.h"
#include "../sampler.h"
#include "../spans.h"
#include "frame.h"
#include "resizing.h"

namespace gridtruth::xla {
namespace {

constexpr int kMostInstructionSets = 3;
std::atomic<int64_t> calls[kMostInstructionSets];

void move_axis(View& view, int from, int to) {
  for (int64_t* axes : {view.shape, view.strides}) {
    if (from < to) std::rotate(axes + from, axes + from + 1, axes + to + 1);
    if (from > to) std::rotate(axes + to, axes + from, axes + from + 1);
  }
}

class Batch {
 public:
  Batch(int rank, std::initializer_list<const View*> views) : rank_(rank), outer_(rank) {
    std::fill_n(shape_, rank, 1);
    for (const View* view : views) {
      require(!view->data || view->rank > rank, "a buffer has too few axes");
      for (int axis = 0; view->data && axis < rank; ++axis) {
        require(view->shape[axis] == 1 || shape_[axis] == 1 || view->shape[axis] == shape_[axis],
                "the batch sizes differ");
        shape_[axis] = std::max(shape_[axis], view->shape[axis]);
      }
    }
    for (; outer_ > 0; inner_ *= shape_[--outer_]) {
      const int axis = outer_ - 1;
      if (shape_[axis] == 1) continue;
      auto merges = [&](const View* view) { return has(*view, axis) == has(*view, last_); };
      if (last_ < 0) last_ = axis;
      if (!std::all_of(views.begin(), views.end(), merges)) break;
    }
  }

  int64_t steps() const {
    int64_t count = 1;
    for (int axis = 0; axis < outer_; ++axis) count *= shape_[axis];
    return count;
  }

  void require_whole(const View& view) const {
    require(!view.data || std::equal(shape_, shape_ + rank_, view.shape), "a result lacks part of the batch");
  }

  // The part `(N or 1, ...)` of an array that one step uses.
  View at(const View& view, int64_t step) const {
    if (!view.data) return view;
    View part = view;
    for (int axis = outer_ - 1; axis >= 0; step /= shape_[axis--])
      if (has(view, axis)) part.data += step % shape_[axis] * view.strides[axis] * bytes_of(view.dtype);
    part.rank = view.rank - rank_ + 1;
    part.shape[0] = has(view, last_) ? inner_ : 1;
    part.strides[0] = has(view, last_) ? view.strides[last_] : 0;
    std::copy(view.shape + rank_, view.shape + view.rank, part.shape + 1);
    std::copy(view.strides + rank_, view.strides + view.rank, part.strides + 1);
    return part;
  }

  // The values give the kernels the batch's length, even if they are shared.
  View values_at(const View& values, int64_t step) const {
    View part = at(values, step);
    part.shape[0] = inner_;
    return part;
  }

  // Whether an earlier step used the same part of the array.
  bool revisits(const View& view, int64_t step) const {
    for (int axis = outer_ - 1; axis >= 0; step /= shape_[axis--])
      if (!has(view, axis) && step % shape_[axis]) return true;
    return false;
  }

 private:
  static bool has(const View& view, int axis) { return view.data && axis >= 0 && view.shape[axis] > 1; }

  const int rank_;
  int outer_;      // the axes before this one are looped over
  int last_ = -1;  // the last axis that is longer than 1
  int64_t inner_ = 1, shape_[kMaxRank];
};

// What both directions read from their attributes.
struct Options {
  explicit Options(const Frame& frame)
      : instruction_set(frame.integer("instruction_set")),
        threads(frame.threads()),
        batch_axes(frame.integer("batch_axes")),
        channels_last(frame.integer("channels_last")),
        components_first(frame.integer("components_first")) {
    const std::vector<double> numbers = frame.numbers("spec");
    spec = decode_spec(numbers.data(), numbers.size());
    require(batch_axes > 0, "there is no batch axis");
  }

  // An image or values as the kernels name their axes, with the channels first.
  View planes(View view) const {
    if (channels_last && view.rank > batch_axes) move_axis(view, view.rank - 1, batch_axes);
    return view;
  }

  View coords(View view) const {
    if (components_first && view.rank > batch_axes) move_axis(view, batch_axes, view.rank - 1);
    return view;
  }

  const int instruction_set, threads, batch_axes;
  const bool channels_last, components_first;
  Spec spec;
};

void forward(Frame& frame) {
  const Options options(frame);
  const View image = options.planes(frame.argument()), coords = options.coords(frame.argument());
  const View fill = frame.argument(frame.integer("has_fill")), values = options.planes(frame.result());
  frame.require_all_taken();
  const Batch batch(options.batch_axes, {&image, &coords, &fill, &values});
  batch.require_whole(values);
  for (int64_t step = 0; step < batch.steps(); ++step) {
    sample_forward(options.instruction_set, options.threads, options.spec, batch.at(values, step),
                   batch.at(image, step), batch.at(coords, step), batch.at(fill, step), View());
  }
  ++calls[options.instruction_set];
}

void backward(Frame& frame) {
  const Options options(frame);
  const bool to_coords = frame.integer("to_coords");
  const View values = options.planes(frame.argument()), coords = options.coords(frame.argument());
  const View image = options.planes(frame.argument(to_coords));
  const View fill = frame.argument(frame.integer("has_fill"));
  const View grad_image = options.planes(frame.result(frame.integer("to_image")));
  const View grad_coords = frame.result(to_coords);
  frame.require_all_taken();
  const Batch batch(options.batch_axes, {&values, &coords, &image, &fill, &grad_image, &grad_coords});
  batch.require_whole(grad_coords);

  // The kernels overwrite a gradient, so the later shares of a shared image are added from a buffer.
  const int64_t elements = batch.at(grad_image, 0).count();
  const bool adds = grad_image.data && batch.revisits(grad_image, batch.steps() - 1);
  const Buffers share(adds, elements * bytes_of(grad_image.dtype));
  for (int64_t step = 0; step < batch.steps(); ++step) {
    const View total = batch.at(grad_image, step);
    View written = total;
    if (adds && batch.revisits(grad_image, step)) written.data = share[0];
    sample_backward(options.instruction_set, options.threads, options.spec, batch.values_at(values, step),
                    batch.at(image, step), batch.at(coords, step), batch.at(fill, step), written,
                    batch.at(grad_coords, step));
    if (written.data != total.data) add_up(total.data, total.dtype, elements, share, 1, options.threads);
  }
  ++calls[options.instruction_set];
}

void prefilter(Frame& frame) {
  const View pixels = frame.argument(), lines = frame.result();
  frame.require_all_taken();
  require(pixels.dtype == lines.dtype && pixels.count() == lines.count(), "the result is unlike the lines");
  if (lines.data != pixels.data) std::memcpy(lines.data, pixels.data, lines.count() * bytes_of(lines.dtype));
  const int instruction_set = frame.integer("instruction_set");
  filter_lines(instruction_set, frame.threads(), lines, frame.numbers("poles"), frame.integer("padding"));
  ++calls[instruction_set];
}

void resize(Frame& frame) {
  const int instruction_set = frame.integer("instruction_set");
  require(size_t(instruction_set) < instruction_sets().size(), "this CPU lacks the instruction set");
  resize_items(frame, instruction_set);
  ++calls[instruction_set];
}

template <void (*body)(Frame&)>
abi::Error* handler(abi::CallFrame* frame) {
  return handle(frame, body);
}

}  // namespace

std::vector<Target> targets() {
  return {{"gridtruth_forward", handler<forward>},
          {"gridtruth_backward", handler<backward>},
          {"gridtruth_prefilter", handler<prefilter>},
          {"gridtruth_resize", handler<resize>}};
}

std::vector<int64_t> count_calls() { return {calls, calls + instruction_sets().size()}; }

}  // namespace gridtruth::xla
