// Whatever is written per point is shared out by spans of points. The image gradient is shared out so that no
// two threads add to one pixel, and the order of every sum is fixed by the thread count: by images if there
// are enough, else through a private copy per thread if the image is small, else by bands of rows.
#include "passes.h"

#include <cstring>
#include <vector>

#include "spans.h"

namespace gridtruth {
namespace {

constexpr int kMostEntries = (kMaxAxes + 1) * (kMaxAxes + 1);
constexpr int kProbes = 16;
constexpr double kMostCopiedBytes = 1 << 24;

// Points that are spread evenly over a call, and keep out of step with its rows.
Span probe(const Call& call, int number, int length) {
  const double place = uint32_t((number + 1) * 2654435769u) * 0x1p-32;  // by the golden ratio
  const int count = int(std::min<int64_t>(length, call.points));
  return {number * call.batch / kProbes, int64_t(place * (call.points - count + 1)), count, 0};
}

int64_t rows_apart(const Kernels& kernels, const Call& call, Span span) {
  return std::abs(kernels.row_of(call, span.item, span.start) -
                  kernels.row_of(call, span.item, span.start + span.count - 1));
}

Rows run_backward(const Kernels& kernels, const Call& call, Span span, const Duties& duties) {
  Rows reached;
  const bool done = call.linear && call.linear->backward(call, span, duties, reached);
  return done ? reached : kernels.backward(call, span, duties);
}

// Sums the spans' shares of the gradient of a matrix, in double precision and in a fixed order. Each stream
// of spans is visited by one thread at a time.
class MatrixSums {
 public:
  MatrixSums(const Call& call, int64_t streams)
      : call_(call), entries_(call.grad_coords.data ? matrix_entries(call) : 0), streams_(streams) {
    if (streams > 1) sums_.resize(streams * call.batch * entries_);
  }

  // With one stream, an item's spans must follow each other on one thread, and `running` is that thread's.
  void add(int64_t stream, Span span, bool is_last, const double* share, double* running) {
    double* sums = streams_ > 1 ? sums_.data() + (span.item * streams_ + stream) * entries_ : running;
    for (int entry = 0; entry < entries_; ++entry) sums[entry] += share[entry];
    if (streams_ > 1 || !is_last) return;
    write(span.item, running);
    std::fill_n(running, entries_, 0.0);
  }

  void finish() {
    for (int64_t item = 0; item < call_.batch && !sums_.empty(); ++item) {
      double* sums = sums_.data() + item * streams_ * entries_;
      for (int64_t index = entries_; index < streams_ * entries_; ++index)
        sums[index % entries_] += sums[index];
      write(item, sums);
    }
  }

 private:
  void write(int64_t item, const double* sums) const {
    const Points& grad = call_.grad_coords;
    if (!entries_) return;
    if (grad.dtype == Dtype::f32)
      std::copy_n(sums, entries_, reinterpret_cast<float*>(grad.data) + item * grad.batch_stride);
    else
      std::copy_n(sums, entries_, reinterpret_cast<double*>(grad.data) + item * grad.batch_stride);
  }

  const Call& call_;
  const int entries_;
  const int64_t streams_;
  std::vector<double> sums_;
};

class Backward {
 public:
  Backward(const Kernels& kernels, const Call& call, int threads)
      : kernels_(kernels),
        call_(call),
        spans_(call, threads),
        threads_(threads),
        all_rows_{0, call.grad_image.data ? call.size[0] : 0},
        images_(call.grad_image.batch_stride ? call.batch : 1),
        planes_(call.grad_image.padded || call.grad_image.channel_stride < count_pixels(call)
                    ? 1
                    : call.channels),
        row_elements_(count_pixels(call) / call.size[0] * (padded_channels() / planes_)) {}

  void run() {
    const bool owns_items = !call_.grad_image.data || images_ == call_.batch;
    const int64_t groups = spans_.groups;
    if (threads_ == 1 || (owns_items && (groups % threads_ == 0 || groups >= 4 * threads_)))
      return by_groups();
    if (!call_.grad_image.data) return by_stretches(16 * threads_);
    const double copies = threads_ - 1, pixels = double(images_) * count_pixels(call_);
    const double points = double(call_.batch) * call_.points;
    const bool affordable = copies * elements() * bytes_of(call_.grad_image.dtype) <= kMostCopiedBytes;
    const bool repaid = copies * pixels <= points * (is_scattered(kernels_, call_) ? 2 : 0.25);
    if (affordable && (repaid || call_.size[0] * images_ < 2 * threads_)) return by_stretches(threads_);
    if (call_.joins_items && images_ > 1) return by_groups();
    by_bands();
  }

 private:
  int64_t padded_channels() const {
    const int64_t multiple = call_.grad_image.padded ? 16 / bytes_of(call_.grad_image.dtype) : 1;
    return divide_up(call_.channels, multiple) * multiple;
  }

  int64_t elements() const { return images_ * planes_ * call_.size[0] * row_elements_; }

  // Rows are numbered through all the images of a batch here; the kernels number them within one.
  int64_t first_row(int64_t item) const { return images_ > 1 ? item * call_.size[0] : 0; }

  Rows within_item(Rows band, int64_t item) const {
    return {std::max<int64_t>(band.begin - first_row(item), 0),
            std::min(band.end - first_row(item), call_.size[0])};
  }

  void clear(char* data, Rows band) const {
    if (!data || band.begin >= band.end) return;
    const int64_t height = call_.size[0], row_bytes = row_elements_ * bytes_of(call_.grad_image.dtype);
    if (band.begin % height == 0 && band.end % height == 0) {
      std::memset(data + band.begin * planes_ * row_bytes, 0, (band.end - band.begin) * planes_ * row_bytes);
      return;
    }
    for (int64_t item = band.begin / height; item * height < band.end; ++item) {
      const Rows rows = within_item(band, item);
      for (int64_t plane = item * planes_; plane < (item + 1) * planes_; ++plane)
        std::memset(data + (plane * height + rows.begin) * row_bytes, 0, (rows.end - rows.begin) * row_bytes);
    }
  }

  Rows visit(const Call& call, int64_t index, Rows owned, MatrixSums& sums, int64_t stream,
             double* running = nullptr) const {
    double share[kMostEntries];
    const Span span = spans_[index];
    const Rows reached = run_backward(kernels_, call, span, {owned, call.grad_coords.data != nullptr, share});
    if (call.positions >= Positions::affine)
      sums.add(stream, span, (index + 1) % spans_.per_group == 0, share, running);
    return reached;
  }

  // An image is cleared just before its first span, while it can stay in the cache.
  void by_groups() {
    MatrixSums sums(call_, 1);
    const int64_t height = call_.size[0];
    if (images_ == 1) clear(call_.grad_image.data, {0, height});
    share_out(spans_.groups, threads_, [&](int64_t group, int) {
      double running[kMostEntries] = {};
      int64_t cleared = group * spans_.group_items;
      const int64_t end = std::min((group + 1) * spans_.per_group, spans_.count);
      for (int64_t index = group * spans_.per_group; index < end; ++index) {
        if (images_ > 1) {
          const Span span = spans_[index];
          const int64_t next =
              span.item + (call_.joins_items ? divide_up(span.start + span.count, call_.points) : 1);
          clear(call_.grad_image.data, {cleared * height, next * height});
          cleared = next;
        }
        visit(call_, index, all_rows_, sums, 0, running);
      }
    });
  }

  // Each stretch of spans but the first adds to a copy of the image gradient, if there is one.
  void by_stretches(int count) {
    MatrixSums sums(call_, count);
    const Image& image = call_.grad_image;
    const Buffers copies(image.data ? count - 1 : 0, elements() * bytes_of(image.dtype));
    share_out(count, threads_, [&](int64_t stretch, int) {
      Call call = call_;
      if (stretch) call.grad_image.data = copies[stretch - 1];
      clear(call.grad_image.data, {0, images_ * call.size[0]});
      for (int64_t index = spans_.count * stretch / count; index < spans_.count * (stretch + 1) / count;
           ++index)
        visit(call, index, all_rows_, sums, stretch);
    });
    if (image.data) add_up(image.data, image.dtype, elements(), copies, count - 1, threads_);
    sums.finish();
  }

  // More bands than threads even out their speeds, as long as few spans straddle two and are located twice.
  int count_bands() const {
    double straddling = 0;
    for (int number = 0; number < kProbes; ++number) {
      const Span span = probe(call_, number, int(std::min<int64_t>(call_.row_length, kBlock)));
      straddling += double(rows_apart(kernels_, call_, span) + call_.spec->width) / kProbes;
    }
    straddling /= double(images_ * call_.size[0]);
    return threads_ * int(std::clamp(0.1 / straddling / threads_, 1.0, 4.0));
  }

  // A span is at home in the band of one of its points. Each band first takes its own spans, which find out
  // what other rows they reach, and then those of other bands that reach it.
  void by_bands() {
    constexpr int64_t kShared = 4;  // spans that follow each other lie close together, and share a home
    std::vector<int64_t> homes(divide_up(spans_.count, kShared));
    share_out(homes.size(), threads_, [&](int64_t number, int) {
      const Span span = spans_[number * kShared];
      const int64_t middle = std::min(span.start + span.count / 2, call_.points - 1);
      homes[number] = first_row(span.item) + kernels_.row_of(call_, span.item, middle);
    });
    auto home_of = [&](int64_t index, Span span) {
      const int64_t first = first_row(span.item);
      return std::clamp(homes[index / kShared], first, first + call_.size[0] - 1);
    };

    // Bands hold equally many homes, so that a zoom into one corner is shared out too.
    const int bands = count_bands();
    std::vector<int64_t> sorted = homes, cuts(bands + 1, 0);
    for (int band = 1; band < bands; ++band) {
      auto quantile = sorted.begin() + sorted.size() * band / bands;
      std::nth_element(sorted.begin() + sorted.size() * (band - 1) / bands, quantile, sorted.end());
      cuts[band] = *quantile;
    }
    cuts[bands] = images_ * call_.size[0];

    MatrixSums sums(call_, bands);
    std::vector<Rows> reached(spans_.count);
    auto for_spans = [&](int64_t number, bool at_home, auto take) {
      const Rows band{cuts[number], cuts[number + 1]};
      for (int64_t index = 0; index < spans_.count; ++index) {
        const Span span = spans_[index];
        const int64_t home = home_of(index, span);
        if ((band.begin <= home && home < band.end) == at_home)
          take(index, span, within_item(band, span.item));
      }
    };
    share_out(bands, threads_, [&](int64_t number, int) {
      clear(call_.grad_image.data, {cuts[number], cuts[number + 1]});
      for_spans(number, true, [&](int64_t index, Span, Rows owned) {
        reached[index] = visit(call_, index, owned, sums, number);
      });
    });
    share_out(bands, threads_, [&](int64_t number, int) {
      for_spans(number, false, [&](int64_t index, Span span, Rows owned) {
        if (std::max(reached[index].begin, owned.begin) < std::min(reached[index].end, owned.end))
          run_backward(kernels_, call_, span, {owned, false, nullptr});
      });
    });
    sums.finish();
  }

  const Kernels& kernels_;
  const Call& call_;
  const Spans spans_;
  const int threads_;
  const Rows all_rows_;
  const int64_t images_, planes_, row_elements_;  // of the image gradient, which is dense
};

}  // namespace

void forward_pass(const Kernels& kernels, const Call& call, int threads) {
  const Spans spans(call, threads);
  share_out(spans.count, threads, [&](int64_t index, int) {
    const Span span = spans[index];
    if (!call.linear || !call.linear->forward(call, span)) kernels.forward(call, span);
  });
}

void backward_pass(const Kernels& kernels, const Call& call, int threads) {
  Backward(kernels, call, threads).run();
}

bool is_scattered(const Kernels& kernels, const Call& call) {
  int far = 0;
  for (int number = 0; number < kProbes; ++number)
    far += rows_apart(kernels, call, probe(call, number, 2)) > 3;
  return 2 * far > kProbes;
}

void add_up(char* total, Dtype dtype, int64_t elements, const Buffers& buffers, int64_t count, int threads) {
  constexpr int64_t kPiece = 1 << 12;
  share_out(count ? divide_up(elements, kPiece) : 0, threads, [&](int64_t piece, int) {
    buffers.add_to(total, dtype, count, piece * kPiece, std::min((piece + 1) * kPiece, elements));
  });
}

}  // namespace gridtruth
