// The kernels for one instruction set and compute type. They are specialised on the number of axes and of
// taps; a mode is a table of weights, and a padding an index fold (locate.h).
#include "prefilter.h"
#include "pull.h"
#include "push.h"
#include "slopes.h"

namespace gridtruth {
namespace {

// The gradients share the block, and each chunk of the incoming values.
template <class... Gradients>
INLINE void add_channels(const Call& call, Span span, Gradients&... gradients) {
  Tile<kChunk> tile;
  for (int64_t first = 0; first < call.channels; first += kChunk) {
    const Chunk chunk(call, span.item, first);
    // Reading many planes at once would put them all in one cache set.
    Channels values = chunk.count > 4 ? Channels{} : in_place(call.values, span, first);
    if (!values.data) {
      transfer<false>(call.values, span, first, chunk.count, tile.rows[0]);
      values = {tile.rows[0], kTileStride};
    }
    (gradients.add(chunk, values), ...);
  }
}

template <int D, int K>
void backward(const Call& call, Span span, Rows owned, bool by_coords) {
  const Block<D, K> block(call, span);
  if (!by_coords) {
    ImageGradient<D, K> image(call, block, owned);
    return add_channels(call, span, image);
  }
  CoordsGradient<D, K> coords(call, block);
  if (call.grad_image.data) {
    ImageGradient<D, K> image(call, block, owned);
    add_channels(call, span, coords, image);
  } else {
    add_channels(call, span, coords);
  }
  coords.write();
}

template <int D, int K>
constexpr Sampler sampler{forward<D, K>, backward<D, K>, rows_touched<K>};

}  // namespace

#define WIDTHS(D) \
  { sampler<D, 1>, sampler<D, 2>, sampler<D, 3>, sampler<D, 4>, sampler<D, 5>, sampler<D, 6> }
const Kernels KERNELS{{WIDTHS(1), WIDTHS(2), WIDTHS(3)}, prefilter};

}  // namespace gridtruth
