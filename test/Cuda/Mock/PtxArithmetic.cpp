//===- PtxArithmetic.cpp - What PTX's instructions compute ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Approximate instructions give the exact result, and none flushes to zero.
//
//===----------------------------------------------------------------------===//

#include "Ptx.h"
#include "TensorIO/Half.h"

#include <algorithm>
#include <cfenv>

using namespace mock;
using meshwright::runtime::BFloat16;
using meshwright::runtime::Float16;

using Operands = std::array<uint64_t, 4>;
/// Holds every signed and unsigned operand.
using Wide = __int128;

[[noreturn]] static void refuse(const Instruction &instruction) {
  die("unknown instruction " + instruction.text);
}

static uint64_t getMask(unsigned bits) {
  return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1;
}

static Wide decodeInteger(uint64_t bits, Type type) {
  unsigned unused = 64 - type.bits;
  if (type.kind == 's')
    return static_cast<int64_t>(bits << unused) >> unused;
  return bits & getMask(type.bits);
}

static double decodeFloat(uint64_t bits, Type type) {
  if (type.bits == 64)
    return std::bit_cast<double>(bits);
  if (type.bits == 32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  auto half = static_cast<uint16_t>(bits);
  return type.kind == 'h' ? float{std::bit_cast<BFloat16>(half)}
                          : float{std::bit_cast<Float16>(half)};
}

static uint64_t encodeFloat(double value, Type type, bool saturates) {
  if (saturates)
    value = std::fmin(std::fmax(value, 0), 1);
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(value);
  auto single = static_cast<float>(value);
  if (type.bits == 32)
    return std::bit_cast<uint32_t>(single);
  return type.kind == 'h' ? std::bit_cast<uint16_t>(BFloat16(single))
                          : std::bit_cast<uint16_t>(Float16(single));
}

template <typename T>
static bool compare(const Instruction &instruction, T a, T b) {
  switch (instruction.modifiers.front()) {
  case tag("eq"):
    return a == b;
  case tag("ne"):
    return a < b || a > b;
  case tag("lt"):
  case tag("lo"):
    return a < b;
  case tag("le"):
  case tag("ls"):
    return a <= b;
  case tag("gt"):
  case tag("hi"):
    return a > b;
  case tag("ge"):
  case tag("hs"):
    return a >= b;
  case tag("equ"):
    return !(a < b || a > b);
  case tag("neu"):
    return a != b;
  case tag("ltu"):
    return !(a >= b);
  case tag("leu"):
    return !(a > b);
  case tag("gtu"):
    return !(a <= b);
  case tag("geu"):
    return !(a < b);
  case tag("num"):
    return a <= b || a > b;
  case tag("nan"):
    return !(a <= b || a > b);
  default:
    refuse(instruction);
  }
}

static double computeFloat(const Instruction &instruction, double a, double b,
                           double c) {
  switch (instruction.opcode) {
  case tag("add"):
    return a + b;
  case tag("sub"):
    return a - b;
  case tag("mul"):
    return a * b;
  case tag("div"):
    return a / b;
  case tag("fma"):
    return std::fma(a, b, c);
  case tag("neg"):
    return -a;
  case tag("abs"):
    return std::fabs(a);
  case tag("copysign"):
    return std::copysign(b, a);
  case tag("min"):
  case tag("max"):
    if (instruction.has(tag("NaN")) && std::isunordered(a, b))
      return NAN;
    if (a == b)
      return std::signbit(a) == (instruction.opcode == tag("min")) ? a : b;
    return instruction.opcode == tag("min") ? std::fmin(a, b) : std::fmax(a, b);
  case tag("rcp"):
    return 1 / a;
  case tag("sqrt"):
    return std::sqrt(a);
  case tag("rsqrt"):
    return 1 / std::sqrt(a);
  case tag("ex2"):
    return std::exp2(a);
  case tag("lg2"):
    return std::log2(a);
  default:
    refuse(instruction);
  }
}

static uint64_t permuteBytes(uint64_t pair, uint64_t selector) {
  uint64_t result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8, selector >>= 4) {
    uint64_t byte = pair >> (selector & 7) * 8 & 0xFF;
    result |= (selector & 8 ? (byte >> 7) * 0xFF : byte) << shift;
  }
  return result;
}

static uint64_t computeInteger(const Instruction &instruction,
                               const Operands &operands) {
  Type type = instruction.type;
  Wide a = decodeInteger(operands[0], type),
       b = decodeInteger(operands[1], type);
  // Counts of bits are u32, whatever the type.
  auto second = static_cast<uint32_t>(operands[1]);
  auto third = static_cast<uint32_t>(operands[2]);
  uint64_t pair = operands[1] << 32 | static_cast<uint32_t>(operands[0]);
  switch (instruction.opcode) {
  case tag("add"):
    return a + b;
  case tag("sub"):
    return a - b;
  case tag("mul"):
  case tag("mad"):
    return (static_cast<__uint128_t>(a) * b >>
            (instruction.has(tag("hi")) ? type.bits : 0)) +
           operands[2];
  case tag("div"):
    return b == 0 ? -1 : a / b;
  case tag("rem"):
    return b == 0 ? a : a % b;
  case tag("neg"):
    return -a;
  case tag("abs"):
    return a < 0 ? -a : a;
  case tag("min"):
    return std::min(a, b);
  case tag("max"):
    return std::max(a, b);
  case tag("and"):
    return a & b;
  case tag("or"):
    return a | b;
  case tag("xor"):
    return a ^ b;
  case tag("not"):
    return ~a;
  case tag("shl"):
    return second >= type.bits ? 0 : operands[0] << second;
  case tag("shr"):
    return a >> std::min(second, type.bits);
  case tag("shf"):
    third = instruction.has(tag("clamp")) ? std::min(third, 32U) : third % 32;
    return instruction.has(tag("l")) ? pair << third >> 32 : pair >> third;
  case tag("bfe"):
    return decodeInteger(a >> second, {type.kind, third});
  case tag("bfi"): {
    uint64_t field = getMask(operands[3] & 0xFF) << third;
    return (operands[1] & ~field) | (operands[0] << third & field);
  }
  case tag("prmt"):
    return permuteBytes(pair, third);
  case tag("popc"):
    return std::popcount(static_cast<uint64_t>(a));
  case tag("clz"):
    return std::countl_zero(static_cast<uint64_t>(a)) - (64 - type.bits);
  default:
    refuse(instruction);
  }
}

static uint64_t convert(const Instruction &instruction, uint64_t bits) {
  Type from = instruction.type, to = instruction.resultType;
  bool saturates = instruction.has(tag("sat"));
  if (!from.isFloat()) {
    Wide value = decodeInteger(bits, from);
    return to.isFloat() ? encodeFloat(static_cast<double>(value), to, saturates)
                        : decodeInteger(value, to);
  }
  double value = decodeFloat(bits, from);
  value = instruction.has(tag("rni"))   ? std::nearbyint(value)
          : instruction.has(tag("rzi")) ? std::trunc(value)
          : instruction.has(tag("rmi")) ? std::floor(value)
          : instruction.has(tag("rpi")) ? std::ceil(value)
                                        : value;
  if (to.isFloat())
    return encodeFloat(value, to, saturates);
  Wide highest = getMask(to.bits - (to.kind == 's'));
  auto whole = static_cast<Wide>(
      std::isnan(value) ? 0 : std::clamp(value, -0x1p100, 0x1p100));
  return std::clamp(whole, to.kind == 's' ? -highest - 1 : 0, highest);
}

static uint64_t computeLanes(const Instruction &instruction,
                             const Operands &operands) {
  Type type = instruction.type;
  uint64_t result = 0;
  for (unsigned shift = 0; shift < type.lanes * type.bits; shift += type.bits) {
    auto get = [&](size_t i) {
      return decodeFloat(operands[i] >> shift, type);
    };
    result |= encodeFloat(computeFloat(instruction, get(0), get(1), get(2)),
                          type, instruction.has(tag("sat")))
              << shift;
  }
  return result;
}

uint64_t mock::evaluate(const Instruction &instruction,
                        const Operands &operands) {
  Type type = instruction.type;
  switch (instruction.opcode) {
  case tag("mov"):
  case tag("cvta"):
    return operands[0];
  case tag("selp"):
    return operands[2] & 1 ? operands[0] : operands[1];
  case tag("setp"):
    if (type.lanes != 1 || instruction.operands.size() != 3)
      refuse(instruction);
    return type.isFloat()
               ? compare(instruction, decodeFloat(operands[0], type),
                         decodeFloat(operands[1], type))
               : compare(instruction, decodeInteger(operands[0], type),
                         decodeInteger(operands[1], type));
  case tag("cvt"):
    if (instruction.resultType.lanes == 2)
      return convert(instruction, operands[0]) << 16 |
             convert(instruction, operands[1]);
    return convert(instruction, operands[0]);
  default:
    break;
  }
  if (!type.isFloat()) {
    if (type.lanes != 1 || instruction.has(tag("cc")))
      refuse(instruction);
    return computeInteger(instruction, operands);
  }

  int rounding = instruction.has(tag("rm"))   ? FE_DOWNWARD
                 : instruction.has(tag("rp")) ? FE_UPWARD
                 : instruction.has(tag("rz")) ? FE_TOWARDZERO
                                              : FE_TONEAREST;
  if (rounding == FE_TONEAREST)
    return computeLanes(instruction, operands);
  std::fesetround(rounding);
  // Volatile, so that the arithmetic stays between the two calls.
  auto *volatile compute = computeLanes;
  uint64_t result = compute(instruction, operands);
  std::fesetround(FE_TONEAREST);
  return result;
}
