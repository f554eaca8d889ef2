// What the rasterizer's bindings, scheduler and kernels say to each other. Plain data only, as in ../call.h.
#pragma once

#include <cstdint>

namespace gridtruth::mesh {

constexpr int kTile = 16;     // pixels a side
constexpr int kGeometry = 9;  // numbers at the start of a face's row; its texture follows

// The numbers per pixel that the backward pass keeps between its two steps.
constexpr int64_t record_planes(int64_t channels) { return 4 + 2 * channels; }

// In the order of the names in gridtruth/meshes.py.
enum class Distance { euclidean, barycentric, hard };
enum class Alpha { prod, sum, hard };

// torch_impl/_backends/mesh_settings.py says what each means.
template <class T>
struct Constants {
  T near, far, cutoff, margin, edge_gain, depth_gain, backdrop, depth_background;
  T least_area, farthest, least_depth, least_length, least_sum, certain;
};

// Every tensor is contiguous, and has the kernels' own type but for `winners`.
struct Call {
  int64_t batch, count;  // of faces per item
  int64_t row;           // numbers per face
  int height, width;     // of the picture, in pixels
  int down, across;      // and in tiles
  int channels;          // of colour, which alpha follows
  int texture_side;      // 0 for colours at the vertices
  Distance distance;
  Alpha alpha;
  bool hard_rgb, fill_back;
  const void* constants;  // which the background's colour follows
  const void* faces;
  void *rgba, *depth;  // written going forward
  int32_t* winners;
  const void* weights;  // read going backward
  void *records, *gradient;
};

// The pixels that a face may touch, less the ends. All 0 if it is left out.
struct Box {
  int32_t top, bottom, left, right;
};

struct Tile {
  int64_t item;
  int top, left;
  const int32_t *first, *last;  // the faces whose boxes meet it, in their order
  const Box* boxes;             // of all the item's faces
};

// For one instruction set and one type. A face goes by its index in the whole batch. `scratch` is the
// thread's own, starts on a cache line, and holds one tile's colours.
struct Kernels {
  void (*bound)(const Call&, int64_t begin, int64_t end, Box* boxes);
  void (*render)(const Call&, const Tile&, void* scratch);
  void (*record)(const Call&, const Tile&, void* scratch);
  void (*differentiate)(const Call&, int64_t face, Box, void* scratch);
};

extern const Kernels baseline_float, baseline_double, avx2_float, avx2_double, avx512_float, avx512_double;

}  // namespace gridtruth::mesh
