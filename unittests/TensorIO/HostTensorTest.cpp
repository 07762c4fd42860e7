//===- HostTensorTest.cpp - Elements, creation and comparison -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"
#include "TensorIO/Compare.h"
#include "TensorIO/Float8.h"
#include "TensorIO/Half.h"

using namespace meshwright;
using namespace meshwright::runtime;
using enum ElementType;

/// Checks every finite value, and the rounding between it and the next.
template <typename Half>
static void checkRounding(uint16_t infinityBits) {
  auto encode = [](float value) {
    return std::bit_cast<uint16_t>(Half(value));
  };
  auto decode = [](int bits) -> float {
    return std::bit_cast<Half>(static_cast<uint16_t>(bits));
  };
  for (int bits = 0; bits < infinityBits; ++bits) {
    float value = decode(bits);
    ASSERT_EQ(encode(value), bits);
    ASSERT_EQ(encode(-value), bits | 0x8000);
    float step = bits + 1 < infinityBits ? decode(bits + 1) - value
                                         : value - decode(bits - 1);
    float tie = value + step / 2;
    ASSERT_EQ(encode(tie), bits + bits % 2);
    ASSERT_EQ(encode(std::nextafter(tie, 0.0f)), bits);
    ASSERT_EQ(encode(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(decode(infinityBits), INFINITY);
  EXPECT_EQ(encode(INFINITY), infinityBits);
  for (uint32_t nan : {0x7F800001u, 0x7FFFFFFFu})
    EXPECT_TRUE(std::isnan(decode(encode(std::bit_cast<float>(nan)))));
}

TEST(HostTensorTest, HalfPrecisionRoundsToNearestEven) {
  checkRounding<Float16>(0x7C00);
  checkRounding<BFloat16>(0x7F80);
  EXPECT_THAT(getValues(makeTensor<uint16_t>(F16, {3}, {1, 0xC000, 0x7BFF})),
              ElementsAre(0x1p-24, -2, 65504));
}

template <typename Narrow>
static void checkFloat8Rounding(float largest) {
  auto encode = [](float value) {
    return std::bit_cast<uint8_t>(Narrow(value));
  };
  auto decode = [](int bits) -> float {
    return std::bit_cast<Narrow>(static_cast<uint8_t>(bits));
  };
  for (int bits = 0; bits < encode(largest); ++bits) {
    float tie = (decode(bits) + decode(bits + 1)) / 2;
    ASSERT_EQ(encode(decode(bits)), bits);
    ASSERT_EQ(encode(-decode(bits + 1)), (bits + 1) | 0x80);
    ASSERT_EQ(encode(tie), bits + bits % 2);
    ASSERT_EQ(encode(std::nextafter(tie, 0.0f)), bits);
    ASSERT_EQ(encode(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(decode(encode(largest)), largest);
  EXPECT_FALSE(std::isfinite(decode(encode(2 * largest))));
  EXPECT_TRUE(std::isnan(decode(encode(NAN))));
  EXPECT_EQ(decode(encode(-0.0f)), 0);
}

TEST(HostTensorTest, Float8RoundsToNearestEven) {
  checkFloat8Rounding<Float8E4M3FN>(448);
  checkFloat8Rounding<Float8E4M3FNUZ>(240);
  checkFloat8Rounding<Float8E5M2>(57344);
  checkFloat8Rounding<Float8E5M2FNUZ>(57344);
  EXPECT_EQ(+Float8E8M0FNU(1.4f), 1);
  EXPECT_EQ(+Float8E8M0FNU(1.5f), 2);
  EXPECT_TRUE(std::isnan(+Float8E8M0FNU(0.0f)));
}

TEST(HostTensorTest, RefusesImpossibleShapes) {
  auto create = [](Shape shape) {
    return getMessage(HostTensor::create(F32, std::move(shape)));
  };
  EXPECT_THAT(create({2, dynamicExtent}), HasSubstr("tensor<2x?xf32>"));
  EXPECT_THAT(create({1LL << 40, 1LL << 40}), HasSubstr("overflows"));
  EXPECT_THAT(create({1LL << 58}), HasSubstr("out of memory"));
  EXPECT_EQ(create({1LL << 58, 0}), "ok");
}

TEST(HostTensorTest, RandomValuesAreFixedByTheSeed) {
  // The C++ standard gives the engine's 10,000th output for this seed.
  HostTensor raw = *HostTensor::createRandom(U64, {10000}, 5489, UINT64_MAX);
  EXPECT_EQ(raw.formatElement(9999), "9981545732273789042");

  HostTensor floats = *HostTensor::createRandom(BF16, {500}, 1);
  EXPECT_NE(floats, *HostTensor::createRandom(BF16, {500}, 2));
  auto [low, high] = std::ranges::minmax(getValues(floats));
  EXPECT_NEAR(low, -0.95, 0.051);
  EXPECT_NEAR(high, 0.95, 0.051);
  EXPECT_EQ(
      std::ranges::max(getValues(*HostTensor::createRandom(Bool, {99}, 1))), 1);
}

static Comparison compareFloats(const std::vector<float> &actual,
                                const std::vector<float> &expected) {
  Shape shape = {1, std::ssize(actual)};
  return *compareTensors(makeTensor(F32, shape, actual),
                         makeTensor(F32, shape, expected));
}

TEST(CompareTest, ToleranceIsRelativeToTheLargestMagnitude) {
  EXPECT_TRUE(compareFloats({0.01, -1000}, {0, -1000}).matches);
  Comparison result = compareFloats({0.25, 0.5, -1000}, {0, 0, -1000});
  EXPECT_FALSE(result.matches);
  EXPECT_EQ(result.difference, 0.5);
  EXPECT_EQ(result.relativeDifference, 0.0005);
  EXPECT_EQ(result.description, "element [0, 1] is 0.5, expected 0");
  EXPECT_FALSE(compareFloats({1e-30}, {0}).matches);
  EXPECT_TRUE(compareFloats({}, {}).matches);
}

TEST(CompareTest, ValuesThatAreNotFinite) {
  EXPECT_TRUE(compareFloats({NAN, INFINITY}, {NAN, INFINITY}).matches);
  EXPECT_FALSE(compareFloats({NAN}, {1}).matches);
  EXPECT_FALSE(compareFloats({1}, {NAN}).matches);
  EXPECT_FALSE(compareFloats({-INFINITY}, {INFINITY}).matches);
  EXPECT_FALSE(compareFloats({2, INFINITY}, {1, INFINITY}).matches);
}

TEST(CompareTest, IntegersAndTypesAreExact) {
  HostTensor expected = makeTensor<int64_t>(I64, {}, {INT64_MAX});
  Comparison result = *compareTensors(
      makeTensor<int64_t>(I64, {}, {INT64_MAX - 1}), expected, 0.5);
  EXPECT_FALSE(result.matches);
  EXPECT_EQ(result.difference, 1);
  EXPECT_EQ(getMessage(compareTensors(*HostTensor::create(I64, {1}), expected)),
            "got tensor<1xi64>, expected tensor<i64>");
}
