//===- Float8.h - 8-bit floating-point storage ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_FLOAT8_H
#define MESHWRIGHT_LIB_TENSORIO_FLOAT8_H

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace meshwright::runtime {

/// What a format has beside its finite numbers.
enum class Specials : uint8_t {
  /// Infinities and NaNs, at the highest exponent.
  Ieee,
  /// NaN is all ones, with either sign.
  NanOnly,
  /// NaN takes the place of negative zero.
  UnsignedZero,
};

/// Converts to float for arithmetic, and rounds back to nearest, ties to even.
/// Without infinities, what is too large is NaN, as in compiled code.
template <int MantissaBits, int Bias, Specials Kind>
class Float8 {
public:
  Float8() = default;
  explicit Float8(float value) : bits(encode(std::fabs(value))) {
    if (std::signbit(value) && (bits != 0 || Kind != Specials::UnsignedZero))
      bits |= signBit;
  }
  operator float() const {
    if (Kind == Specials::UnsignedZero && bits == nanBits)
      return NAN;
    float magnitude = decode(bits & ~signBit);
    return bits & signBit ? -magnitude : magnitude;
  }

  /// Infinity, or else the largest number.
  static float getHighest() {
    return Kind == Specials::Ieee ? INFINITY : decode(maxFiniteBits);
  }

private:
  static constexpr int signBit = 0x80, one = 1 << MantissaBits;
  static constexpr int nanBits = Kind == Specials::UnsignedZero ? 0x80 : 0x7F;
  static constexpr int maxFiniteBits = Kind == Specials::Ieee      ? 0x7F - one
                                       : Kind == Specials::NanOnly ? 0x7E
                                                                   : 0x7F;
  static constexpr int overflowBits =
      Kind == Specials::Ieee ? maxFiniteBits + 1 : nanBits;

  static int encode(float magnitude) {
    if (!std::isfinite(magnitude))
      return std::isnan(magnitude) ? nanBits : overflowBits;
    int exponent = std::max(std::ilogb(magnitude), 1 - Bias);
    // The leading one, and a carry, add to the exponent.
    auto significand = static_cast<int>(
        std::nearbyint(std::ldexp(magnitude, MantissaBits - exponent)));
    int code = (exponent + Bias - 1) * one + significand;
    return code > maxFiniteBits ? overflowBits : code;
  }

  static float decode(int code) {
    if (code > maxFiniteBits)
      return Kind == Specials::Ieee && code == overflowBits ? INFINITY : NAN;
    int exponent = std::max(code / one, 1);
    return std::ldexp(static_cast<float>(code - (exponent - 1) * one),
                      exponent - Bias - MantissaBits);
  }

  uint8_t bits;
};

using Float8E4M3FN = Float8<3, 7, Specials::NanOnly>;
using Float8E4M3FNUZ = Float8<3, 8, Specials::UnsignedZero>;
using Float8E5M2 = Float8<2, 15, Specials::Ieee>;
using Float8E5M2FNUZ = Float8<2, 16, Specials::UnsignedZero>;

/// A power of two, as the scale of a block of numbers. It has no sign and no
/// zero, so what is not positive is NaN.
class Float8E8M0FNU {
public:
  Float8E8M0FNU() = default;
  explicit Float8E8M0FNU(float value) : bits(nanBits) {
    if (value > 0 && std::isfinite(value))
      bits = std::clamp(std::ilogb(value / 0.75) + bias, 0, nanBits);
  }
  operator float() const {
    return bits == nanBits ? NAN : std::ldexp(1.0f, bits - bias);
  }

private:
  static constexpr int bias = 127, nanBits = 0xFF;

  uint8_t bits;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_FLOAT8_H
