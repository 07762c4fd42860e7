//===- NcclHeaderTest.cpp - Our declarations against nccl.h ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Nccl.h"

#include "gtest/gtest.h"

#ifdef MESHWRIGHT_HAS_NCCL_HEADER

#include <nccl.h>
#include <type_traits>

namespace {
/// A type of NCCL's as Meshwright spells it: enums as int, handles as void *.
template <typename T>
struct Erased {
  using Type = std::conditional_t<
      std::is_same_v<T, ncclComm_t> || std::is_same_v<T, cudaStream_t>, void *,
      std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int,
                         T>>;
};

template <typename R, typename... Args>
struct Erased<R(Args...)> {
  using Type = typename Erased<R>::Type(typename Erased<Args>::Type...);
};
} // namespace

template <typename Ours, typename Theirs>
constexpr bool isSameAbi = std::is_same_v<Ours, typename Erased<Theirs>::Type>;

TEST(NcclHeaderTest, Prototypes) {
  EXPECT_TRUE((isSameAbi<MwNcclAllReduceFn, decltype(ncclAllReduce)>));
  EXPECT_TRUE((isSameAbi<MwNcclAllGatherFn, decltype(ncclAllGather)>));
  EXPECT_TRUE((isSameAbi<MwNcclReduceScatterFn, decltype(ncclReduceScatter)>));
  EXPECT_TRUE((isSameAbi<MwNcclBroadcastFn, decltype(ncclBroadcast)>));
  EXPECT_TRUE((isSameAbi<MwNcclSendFn, decltype(ncclSend)>));
  EXPECT_TRUE((isSameAbi<MwNcclRecvFn, decltype(ncclRecv)>));
  EXPECT_TRUE((isSameAbi<MwNcclGroupFn, decltype(ncclGroupStart)>));
  EXPECT_TRUE((isSameAbi<MwNcclGroupFn, decltype(ncclGroupEnd)>));
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 3)
  EXPECT_TRUE((isSameAbi<MwNcclAlltoAllFn, decltype(ncclAlltoAll)>));
#endif
}

TEST(NcclHeaderTest, Constants) {
#define EXPECT_SAME_VALUE(name) EXPECT_EQ(int{MwNccl##name}, int{nccl##name})
  EXPECT_SAME_VALUE(Success);
  EXPECT_SAME_VALUE(InvalidArgument);
  EXPECT_SAME_VALUE(InvalidUsage);
  EXPECT_SAME_VALUE(Int8);
  EXPECT_SAME_VALUE(Uint8);
  EXPECT_SAME_VALUE(Int32);
  EXPECT_SAME_VALUE(Uint32);
  EXPECT_SAME_VALUE(Int64);
  EXPECT_SAME_VALUE(Uint64);
  EXPECT_SAME_VALUE(Float16);
  EXPECT_SAME_VALUE(Float32);
  EXPECT_SAME_VALUE(Float64);
  EXPECT_SAME_VALUE(Bfloat16);
  EXPECT_SAME_VALUE(Sum);
  EXPECT_SAME_VALUE(Prod);
  EXPECT_SAME_VALUE(Max);
  EXPECT_SAME_VALUE(Min);
#undef EXPECT_SAME_VALUE
}

#else

TEST(NcclHeaderTest, Prototypes) { GTEST_SKIP() << "nccl.h is not installed"; }

#endif
