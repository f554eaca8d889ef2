// Shares a call out among threads.
//
// Whatever is written per point is shared out by blocks of points. The image gradient is shared out by
// rows of the image instead: a thread takes a band, visits the blocks that touch it, in order, and adds
// only to its own rows. So there are no races, no atomics and no private copies of the image, and the
// order of every sum is fixed by the thread count.
#include "schedule.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <new>
#include <vector>

#include "threads.h"

namespace gridtruth {
namespace {

constexpr double kTapsPerThread = 1 << 16;  // about what waking a thread costs
constexpr double kStripBytes = 1 << 24;     // of one image, times the rows of it that a point reads

int useful_threads(double taps, int threads) {
  return int(std::clamp(taps / kTapsPerThread, 1.0, double(std::max(threads, 1))));
}

double count_taps(const Call& call) {
  return double(call.batch) * call.points * (call.channels + 1) * std::pow(call.spec->width, call.spec->ndim);
}

// The order of a call's spans. Over a large image, long rows of points are walked in upright strips:
// neighbouring rows read nearly the same pixels and pages, and a whole row of a turned image touches more
// than the caches hold. Otherwise memory order is quicker, as the processor prefetches it by itself.
struct Blocks {
  int64_t row_length, rows, width, per_item, count;

  explicit Blocks(const Call& call) {
    double bytes = 4.0 * call.channels * call.spec->width;
    for (int axis = 0; axis < call.spec->ndim; ++axis) bytes *= call.size[axis];
    row_length = call.row_length > kBlock && bytes > kStripBytes ? call.row_length : call.points;
    rows = call.points / row_length;
    int64_t strips = (row_length + kBlock - 1) / kBlock;
    width = ((row_length + strips - 1) / strips + 15) / 16 * 16;
    per_item = rows * ((row_length + width - 1) / width);
    count = per_item * call.batch;
  }

  int64_t in_memory_order(int64_t position) const {
    int64_t within = position % per_item, strips = per_item / rows;
    return position - within + within % strips * rows + within / strips;
  }

  Span operator[](int64_t index) const {
    int64_t within = index % per_item, column = within / rows * width;
    int length = int(std::min(width, row_length - column));
    return {index / per_item, within % rows * row_length + column, length, rows > 1 ? row_length : width};
  }
};

// Threads take runs of indices as they come free: points outside the image cost less than those inside.
template <class Visit>
void share_out(int64_t count, int threads, Visit visit) {
  int64_t run = std::max<int64_t>(count / (threads * 16), 1);
  std::atomic<int64_t> next{0};
  run_tasks(threads, [&](int) {
    for (int64_t begin = next.fetch_add(run); begin < count; begin = next.fetch_add(run)) {
      for (int64_t index = begin; index < std::min(begin + run, count); ++index) visit(index);
    }
  });
}

// Rows are numbered through all the images of a batch here; the kernels number them within one.
Rows within_item(const Call& call, Rows band, int64_t item) {
  int64_t first = call.grad_image.batch_stride ? item * call.size[0] : 0;
  return {std::max<int64_t>(band.begin - first, 0), std::min(band.end - first, call.size[0])};
}

int64_t count_images(const Call& call) { return call.grad_image.batch_stride ? call.batch : 1; }

void clear(const Call& call, Rows band) {
  const Image& image = call.grad_image;
  int64_t bytes = kDtypeBytes[int(image.dtype)], row = image.strides[0];
  int64_t planes = image.channel_stride >= row * call.size[0] ? call.channels : 1;
  for (int64_t item = 0; item < count_images(call); ++item) {
    Rows rows = within_item(call, band, item);
    for (int64_t plane = 0; plane < planes && rows.begin < rows.end; ++plane) {
      int64_t offset = item * image.batch_stride + plane * image.channel_stride + rows.begin * row;
      std::memset(image.data + offset * bytes, 0, (rows.end - rows.begin) * row * bytes);
    }
  }
}

void backward_by_items(const Sampler& sampler, const Call& call, int threads) {
  Blocks blocks(call);
  int64_t images = count_images(call), per_image = blocks.count / images;
  share_out(images, threads, [&](int64_t image) {
    clear(call, {image * call.size[0], (image + 1) * call.size[0]});
    for (int64_t index = image * per_image; index < (image + 1) * per_image; ++index) {
      sampler.backward(call, blocks[index], {0, call.size[0]}, call.grad_coords.data);
    }
  });
}

void backward_by_bands(const Sampler& sampler, const Call& call, int threads) {
  Blocks blocks(call);
  // The thread that owns a block's `home`, one of the rows that it touches, writes its grad_coords.
  std::vector<Rows> touched(blocks.count);
  std::vector<int64_t> homes(blocks.count);
  share_out(blocks.count, threads, [&](int64_t position) {
    int64_t index = blocks.in_memory_order(position);
    Span span = blocks[index];
    Rows rows = sampler.rows_touched(call, span);
    int64_t first = call.grad_image.batch_stride ? span.item * call.size[0] : 0;
    touched[index] = {first + rows.begin, first + rows.end};
    double spread = uint32_t(index * 2654435769u) * 0x1p-32;  // by the golden ratio
    homes[index] = first + rows.begin + int64_t(spread * (rows.end - rows.begin));
  });

  // More bands than threads even out their speeds, as long as few blocks straddle two and are located twice.
  const int64_t rows = count_images(call) * call.size[0];
  double straddling = 0;
  for (Rows range : touched) straddling += double(range.end - range.begin) / rows / blocks.count;
  const int bands = threads * int(std::clamp(0.2 / straddling / threads, 1.0, 4.0));

  // Bands hold equally many homes, so that a zoom into one corner is shared out too.
  std::vector<int64_t> sorted = homes, cuts(bands + 1, 0);
  for (int band = 1; band < bands; ++band) {
    auto quantile = sorted.begin() + blocks.count * band / bands;
    std::nth_element(sorted.begin() + blocks.count * (band - 1) / bands, quantile, sorted.end());
    cuts[band] = *quantile;
  }
  cuts[bands] = rows;

  share_out(bands, threads, [&](int64_t number) {
    Rows band{cuts[number], cuts[number + 1]};
    clear(call, band);
    for (int64_t index = 0; index < blocks.count; ++index) {
      if (std::max(touched[index].begin, band.begin) >= std::min(touched[index].end, band.end)) continue;
      bool at_home = band.begin <= homes[index] && homes[index] < band.end;
      Span span = blocks[index];
      bool straddles = touched[index].begin < band.begin || touched[index].end > band.end;
      Rows owned = straddles ? within_item(call, band, span.item) : Rows{0, call.size[0]};
      sampler.backward(call, span, owned, at_home && call.grad_coords.data);
    }
  });
}

const Sampler& sampler_for(const Kernels& kernels, const Call& call) {
  return kernels.samplers[call.spec->ndim - 1][call.spec->width - 1];
}

}  // namespace

void forward(const Kernels& kernels, const Call& call, int threads) {
  Blocks blocks(call);
  auto kernel = sampler_for(kernels, call).forward;
  share_out(blocks.count, useful_threads(count_taps(call), threads),
            [&](int64_t index) { kernel(call, blocks[index]); });
}

void backward(const Kernels& kernels, const Call& call, int threads) {
  const Sampler& sampler = sampler_for(kernels, call);
  if (!call.grad_image.data) {
    Blocks blocks(call);
    threads = useful_threads(count_taps(call), threads);
    return share_out(blocks.count, threads, [&](int64_t index) {
      sampler.backward(call, blocks[index], {0, 0}, true);
    });
  }
  int64_t images = count_images(call);
  double pixels = double(images) * call.channels;
  for (int axis = 0; axis < call.spec->ndim; ++axis) pixels *= call.size[axis];
  threads = useful_threads(count_taps(call) + pixels / 4, threads);
  if (images % threads == 0 || images >= 4 * threads) return backward_by_items(sampler, call, threads);
  backward_by_bands(sampler, call, threads);
}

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
