// One face against one block of pixels, which are a vector's lanes.
//
// Compiled without contraction: an edge must give its two faces cross products of exactly opposite sign,
// and the backward pass must find the same weights as the forward one.
#pragma once

#include "../kernels/simd.h"
#include "call.h"

namespace gridtruth::mesh {
namespace {

// A squat block wastes fewer lanes on a small face than a row would.
constexpr int kBlockWidth = kLanes == 8 ? 4 : 2, kBlockHeight = kLanes / kBlockWidth;

constexpr int next(int k) { return (k + 1) % 3; }

INLINE const Constants<Real>& constants(const Call& call) {
  return *static_cast<const Constants<Real>*>(call.constants);
}

INLINE const Real* background(const Call& call) {
  return reinterpret_cast<const Real*>(&constants(call) + 1);
}

// A copy that no store can alias. For RGB the compiler knows the channels, and unrolls the loops over them.
template <bool kRgb>
INLINE Call own_copy(Call call) {
  if (kRgb) call.channels = 3;
  return call;
}

INLINE const Real* row_of(const Call& call, int64_t face) {
  return static_cast<const Real*>(call.faces) + face * call.row;
}

INLINE int shorter_side(const Call& call) { return lesser(call.height, call.width); }

// x of a column, or -y of a row, of which there are `size`.
template <class T>
INLINE T centre(const Call& call, T index, int size) {
  return (index + index + Real(1 - size)) / Real(shorter_side(call));
}

// Calls visit(row, column, x, y, inside) for each block that meets the box.
template <class Visit>
INLINE void for_blocks(const Call& call, Box box, Visit visit) {
  Reals down{}, across{};
  for (int lane = 0; lane < kLanes; ++lane) {
    down[lane] = lane / kBlockWidth;
    across[lane] = lane % kBlockWidth;
  }
  for (int row = box.top & -kBlockHeight; row < box.bottom; row += kBlockHeight) {
    Reals rows = down + Real(row), y = -centre(call, rows, call.height);
    Ints in_rows = (rows >= Real(box.top)) & (rows < Real(box.bottom));
    for (int column = box.left & -kBlockWidth; column < box.right; column += kBlockWidth) {
      Reals columns = across + Real(column);
      Ints inside = in_rows & (columns >= Real(box.left)) & (columns < Real(box.right));
      visit(row, column, centre(call, columns, call.width), y, inside);
    }
  }
}

// What all of a face's fragments share. Edge k runs from vertex k to the next.
struct Face {
  Real x[3], y[3], ex[3], ey[3], inverse_square[3], inverse_z[3], inverse_area, first_z;
  const Real* texture;
  bool gives_color, level;

  Face(const Call& call, const Real* row) : first_z(row[2]), texture(row + kGeometry) {
    const Constants<Real>& limits = constants(call);
    gives_color = true;
    for (int k = 0; k < 3; ++k) {
      x[k] = row[3 * k];
      y[k] = row[3 * k + 1];
      ex[k] = row[3 * next(k)] - x[k];
      ey[k] = row[3 * next(k) + 1] - y[k];
      inverse_square[k] =
          1 / greater(ex[k] * ex[k] + ey[k] * ey[k], limits.least_length * limits.least_length);
      Real z = row[3 * k + 2];
      gives_color &= greater(z, -z) >= limits.least_depth;
      inverse_z[k] = gives_color ? 1 / z : 0;
    }
    inverse_area = 1 / (ey[0] * ex[2] - ex[0] * ey[2]);
    gives_color &= call.fill_back || inverse_area < 0;
    level = row[2] == row[5] && row[5] == row[8];
  }
};

// Where pixels lie against a face.
struct Coverage {
  Reals dx[3], dy[3];  // from the pixel to each vertex
  Reals w[3];
  Reals share[3], rx[3], ry[3];  // how far along each edge its nearest point is, and the way there
  Reals measure[3];              // s follows from the least of these
  Reals least, logit;
  Ints covers, live;

  INLINE Coverage(const Call& call, const Face& face, Reals x, Reals y, Ints inside) {
    const Constants<Real>& numbers = constants(call);
    for (int k = 0; k < 3; ++k) {
      dx[k] = face.x[k] - x;
      dy[k] = face.y[k] - y;
    }
    for (int k = 0; k < 3; ++k) {
      w[k] = (dx[next(k)] * dy[next(k + 1)] - dy[next(k)] * dx[next(k + 1)]) * face.inverse_area;
      measure[k] = w[k];
      share[k] = rx[k] = ry[k] = Reals{};
    }
    least = lesser(lesser(w[0], w[1]), w[2]);
    live = covers = inside & (least >= 0);
    logit = reals(numbers.certain);
    if (call.distance == Distance::hard) return;
    Reals square = least * least;
    if (call.distance == Distance::euclidean) {
      for (int k = 0; k < 3; ++k) {
        Reals ahead = multiply_add(dx[k], reals(-face.ex[k]), dy[k] * -face.ey[k]);
        share[k] = lesser(greater(ahead * face.inverse_square[k], Reals{}), reals(1));
        rx[k] = multiply_add(share[k], reals(face.ex[k]), dx[k]);
        ry[k] = multiply_add(share[k], reals(face.ey[k]), dy[k]);
        measure[k] = multiply_add(rx[k], rx[k], ry[k] * ry[k]);
      }
      square = least = lesser(lesser(measure[0], measure[1]), measure[2]);
    }
    live |= inside & (square < numbers.cutoff);
    Reals size = lesser(square * numbers.edge_gain, logit);
    logit = select(covers, size, -size);
  }
};

// A face's depth and colour at those pixels.
struct Surface {
  Reals c[3], inverse_total, depth;
  Ints eligible, texel;

  INLINE Surface(const Call& call, const Face& face, const Coverage& coverage) {
    const Constants<Real>& numbers = constants(call);
    for (int k = 0; k < 3; ++k) c[k] = lesser(greater(coverage.w[k], Reals{}), reals(1));
    Reals total = c[0] + c[1] + c[2];
    Reals closeness = c[0] * face.inverse_z[0] + c[1] * face.inverse_z[1] + c[2] * face.inverse_z[2];
    // A level face has its depth to the bit, or rounding would speckle it against `near` or its like.
    depth = face.level ? reals(face.first_z) : total / closeness;
    eligible =
        coverage.live & (total >= numbers.least_sum) & (depth >= numbers.near) & (depth <= numbers.far);
    inverse_total = 1 / greater(total, reals(numbers.least_sum));
    for (int k = 0; k < 3; ++k) c[k] *= inverse_total;
    texel = call.texture_side > 1 ? texels(call.texture_side) : Ints{};
  }

  INLINE Ints texels(int side) const {
    Reals last = reals(side - 1);
    Reals across = lesser(round_down(c[0] * Real(side)), last),
          down = lesser(round_down(c[1] * Real(side)), last);
    Ints turned = ((c[0] + c[1]) * Real(side) - across - down > 1) & (across + down < last);
    Ints upright = to_ints(down) * side + to_ints(across);
    return turned < 0 ? side * side - 1 - upright : upright;
  }

  // Calls visit(channel, color) for each channel.
  template <class Visit>
  INLINE void for_colors(const Call& call, const Face& face, Visit visit) const {
    const Real* texture = face.texture;
    const int channels = call.channels;
    if (call.texture_side == 0) {
      for (int i = 0; i < channels; ++i) {
        visit(i, c[0] * texture[i] + c[1] * texture[channels + i] + c[2] * texture[2 * channels + i]);
      }
    } else if (call.texture_side == 1) {
      for (int i = 0; i < channels; ++i) visit(i, reals(texture[i]));
    } else {
      for (int i = 0; i < channels; ++i) {
        Reals values{};
        for (int lane = 0; lane < kLanes; ++lane) values[lane] = texture[channels * int64_t(texel[lane]) + i];
        visit(i, values);
      }
    }
  }
};

}  // namespace
}  // namespace gridtruth::mesh
