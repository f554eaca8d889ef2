#include "interleaving.h"

#include <cstdlib>

#include "passes.h"
#include "spans.h"

namespace gridtruth {
namespace {

bool is_backward(const Call& call) { return call.grad_image.data || call.grad_coords.data; }

int64_t count_images(const Call& call) {
  return call.image.batch_stride || call.grad_image.batch_stride ? call.batch : 1;
}

int64_t grad_coords_per_item(const Call& call) {
  return call.positions >= Positions::affine ? matrix_entries(call) : call.points * call.spec->ndim;
}

template <class Tensor>
void move_to(Tensor& tensor, int64_t item, int64_t channel) {
  if (!tensor.data) return;
  tensor.data += (item * tensor.batch_stride + channel * tensor.channel_stride) * bytes_of(tensor.dtype);
}

// One image's pixels as points, in memory order of the copy.
Points as_points(const Image& image, const Call& call) {
  Points points;
  points.data = image.data, points.dtype = image.dtype;
  points.batch_stride = 0, points.channel_stride = image.channel_stride;
  points.rank = 1, points.shape[0] = points.strides[0] = 1;
  for (int axis = 0; axis < call.spec->ndim; ++axis)
    append_axis(points, call.size[axis], image.strides[axis]);
  return points;
}

// Some channels of one image, with all the points that read it.
class Slab {
 public:
  Slab(const Kernels& kernels, const Call& whole, int64_t image, int64_t first, int channels)
      : kernels_(kernels), call_(whole), pixels_(count_pixels(whole)) {
    call_.channels = std::min<int64_t>(channels, whole.channels - first);
    if (count_images(whole) > 1) call_.batch = 1;
    for (Image* tensor : {&call_.image, &call_.fill, &call_.grad_image}) move_to(*tensor, image, first);
    move_to(call_.values, image, first);
    move_to(call_.coords, image, 0);
  }

  static int64_t bytes(const Kernels& kernels, const Call& call, int channels) {
    constexpr int kSparePixels = 8;  // the copies move whole vectors
    return (count_pixels(call) + kSparePixels) * divide_up(channels * bytes_of(kernels.dtype), 16) * 16;
  }

  void run(char* image_copy, char* grad_copy, char* grad_coords, int threads) {
    const Points image = as_points(call_.image, call_), grad_image = as_points(call_.grad_image, call_);
    call_.image = padded(image_copy), call_.grad_image = padded(grad_copy);
    call_.grad_coords.data = grad_coords;
    if (image_copy) copy(kernels_.interleave, image, image_copy, threads);
    if (!is_backward(call_)) return forward_pass(kernels_, call_, threads);
    backward_pass(kernels_, call_, threads);
    if (grad_copy) copy(kernels_.deinterleave, grad_image, grad_copy, threads);
  }

 private:
  Image padded(char* data) const {
    if (!data) return {};
    Image image{data, kernels_.dtype, 0, 1, {}, true};
    const int64_t narrow = 16 / bytes_of(kernels_.dtype);
    int64_t stride = divide_up(call_.channels, narrow) * narrow;
    for (int axis = call_.spec->ndim - 1; axis >= 0; stride *= call_.size[axis--])
      image.strides[axis] = call_.size[axis] > 1 ? stride : 0;
    return image;
  }

  void copy(decltype(Kernels::interleave) kernel, const Points& planes, char* data, int threads) const {
    share_out(divide_up(pixels_, kBlock), threads, [&](int64_t index, int) {
      const int64_t start = index * kBlock;
      kernel(planes, {0, start, int(std::min<int64_t>(kBlock, pixels_ - start)), kBlock}, int(call_.channels),
             data);
    });
  }

  const Kernels& kernels_;
  Call call_;
  const int64_t pixels_;
};

}  // namespace

int channels_to_interleave(const Kernels& kernels, const Call& call) {
  const Image& image = call.image.data ? call.image : call.grad_image;
  if (call.channels == 1 || image.channel_stride == 1 || call.mask.data) return 0;
  if (!is_backward(call) && call.values.dtype > Dtype::f64) return 0;
  if (call.grad_image.data && !call.grad_image.batch_stride && count_images(call) > 1) return 0;
  if (call.grad_coords.data && call.grad_coords.dtype != kernels.dtype) return 0;

  constexpr double kLeastPoints = 64, kFirstCache = 1 << 18, kLastCache = 1 << 22, kMostBytes = 1 << 28;
  const double pixels = double(count_pixels(call)), taps = taps_per_point(call);
  const double points = double(call.points) * double(call.batch / count_images(call));
  // The copy costs about as much for each pixel as is saved at this many taps.
  if (points < kLeastPoints || points * taps < pixels * (call.channels >= 4 ? 0.5 : 2)) return 0;
  const int narrow = int(16 / bytes_of(kernels.dtype));
  const int channels = call.channels > narrow && 32 * pixels <= 4 * kLastCache ? 2 * narrow : narrow;
  const double bytes = double(Slab::bytes(kernels, call, channels));
  // Planes suit a smooth warp well, so there a copy must save much, and the more so if it leaves the cache.
  const double saved = taps * double(std::min<int64_t>(call.channels, channels));
  if (bytes <= 4 * kLastCache && saved >= (bytes <= kLastCache ? 12 : 24)) return channels;
  return bytes > kFirstCache && bytes <= kMostBytes && is_scattered(kernels, call) ? channels : 0;
}

void interleaved_pass(const Kernels& kernels, const Call& call, int channels, int threads) {
  const int64_t per_image = divide_up(call.channels, channels), slabs = count_images(call) * per_image;
  // Each thread takes whole slabs while there are enough to go round, and then all share those that are left.
  const int64_t alone = slabs >= 8 * threads ? slabs : slabs / threads * threads;
  const int64_t bytes = Slab::bytes(kernels, call, int(std::min<int64_t>(channels, call.channels)));
  const int sets = alone ? threads : 1;
  const Buffers images(call.image.data ? sets : 0, bytes), grads(call.grad_image.data ? sets : 0, bytes);
  // Every slab of an image but its first has a gradient of its own for the coords.
  const Points& grad_coords = call.grad_coords;
  const int64_t per_item = grad_coords.data ? grad_coords_per_item(call) : 0;
  const Buffers shares(per_image - 1, call.batch * per_item * bytes_of(kernels.dtype));

  auto run = [&](int64_t slab, int set, int slab_threads) {
    const int64_t image = slab / per_image, part = slab % per_image;
    char* share = part ? shares[part - 1] : grad_coords.data;
    if (share) share += image * per_item * bytes_of(kernels.dtype);
    Slab(kernels, call, image, part * channels, channels).run(images[set], grads[set], share, slab_threads);
  };
  share_out(alone, threads, [&](int64_t slab, int task) { run(slab, task, 1); });
  for (int64_t slab = alone; slab < slabs; ++slab) run(slab, 0, threads);
  add_up(grad_coords.data, kernels.dtype, call.batch * per_item, shares, per_image - 1, threads);
}

}  // namespace gridtruth
