//===- Half.h - 16-bit floating-point storage -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The compilers that we support share no built-in pair of these types, and
// APFloat would need LLVM. Both types convert to float for arithmetic, and
// round back to nearest, ties to even.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_HALF_H
#define MESHWRIGHT_LIB_TENSORIO_HALF_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace meshwright::runtime {

class BFloat16 {
public:
  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    // Rounding could carry a NaN's payload into the sign, or clear it.
    if (std::isnan(value))
      bits = wide >> 16 | 0x40;
    else
      bits = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

private:
  uint16_t bits;
};

class Float16 {
public:
  Float16() = default;
  explicit Float16(float value)
      : bits(encode(std::fabs(value)) | (std::signbit(value) ? signBit : 0)) {}
  operator float() const {
    float magnitude = decode(bits & ~signBit);
    return bits & signBit ? -magnitude : magnitude;
  }

private:
  static constexpr uint16_t signBit = 0x8000;
  static constexpr uint16_t infinityBits = 0x7C00;
  static constexpr uint16_t minNormalBits = 0x0400;
  /// The difference of the two exponent biases, at float's exponent field.
  static constexpr uint32_t rebias = (127 - 15) << 23;

  static uint16_t encode(float magnitude) {
    if (std::isnan(magnitude))
      return infinityBits | 0x200;
    // Halfway from the largest finite value to the next power of two.
    if (magnitude >= 65520.0f)
      return infinityBits;
    if (magnitude < 0x1p-14f)
      return static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24f));
    uint32_t wide = std::bit_cast<uint32_t>(magnitude) - rebias;
    return (wide + 0xFFF + (wide >> 13 & 1)) >> 13;
  }

  static float decode(uint32_t magnitude) {
    if (magnitude >= infinityBits)
      return magnitude == infinityBits ? INFINITY : NAN;
    if (magnitude < minNormalBits)
      return static_cast<float>(magnitude) * 0x1p-24f;
    return std::bit_cast<float>((magnitude << 13) + rebias);
  }

  uint16_t bits;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_HALF_H
