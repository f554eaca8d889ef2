// The two floating types of 16 bits.
#pragma once

#include "simd.h"

namespace gridtruth {
namespace {

INLINE float as_float(uint32_t word) { return load<float>(&word); }
INLINE uint32_t as_word(float value) { return load<uint32_t>(&value); }

// The conversions have no branches, so that loops over them vectorise. They round to even.
struct Half {
  uint16_t word;

  INLINE explicit Half(float value) {
    uint32_t sign = as_word(value) >> 16 & 0x8000, size = as_word(value) & 0x7fffffff;
    uint32_t subnormal = as_word(as_float(size) + 0.5f) - as_word(0.5f);
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t finite = size < 113u << 23 ? subnormal : normal;
    word = uint16_t(sign | (size > 255u << 23 ? 0x7e00 : size >= 143u << 23 ? 0x7c00 : finite));
  }

  INLINE explicit operator Real() const {
    uint32_t size = uint32_t(word & 0x7fff) << 13;
    uint32_t subnormal = as_word(as_float(size + (113u << 23)) - 0x1p-14f);
    uint32_t finite = size < 1u << 23 ? subnormal : size + (112u << 23);
    return as_float((size >= 31u << 23 ? size | 255u << 23 : finite) | uint32_t(word & 0x8000) << 16);
  }
};

struct BFloat {
  uint16_t word;

  INLINE explicit BFloat(float value) {
    uint32_t rounded = (as_word(value) + 0x7fff + (as_word(value) >> 16 & 1)) >> 16;
    word = uint16_t(value != value ? 0x7fc0 : rounded);
  }

  INLINE explicit operator Real() const { return as_float(uint32_t(word) << 16); }
};

}  // namespace
}  // namespace gridtruth
