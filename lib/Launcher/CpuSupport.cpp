//===- CpuSupport.cpp - What code for the CPU calls -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/CpuSupport.h"
#include "TensorIO/Half.h"

#include <pthread.h>

using namespace meshwright;

/// The lowest address of the calling thread's stack, or zero if unknown.
static uintptr_t findStackEnd() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return 0;
  void *end = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &end, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(end);
}

int32_t mwcpuHasStack() {
  // For the callee's frame, and for BLAS or the runtime below it.
  constexpr uintptr_t margin = uintptr_t{256} * 1024;
  thread_local uintptr_t end = findStackEnd();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) > end + margin;
}

// LLVM converts 16-bit floats by calling helpers that older compilers'
// libraries lack. Such a value travels in the low bits of a floating-point
// register.

template <typename Narrow, typename Wide>
static float truncateTo(Wide value) {
  Narrow rounded(static_cast<float>(value));
  return std::bit_cast<float>(uint32_t{std::bit_cast<uint16_t>(rounded)});
}

static float truncateDoubleToFloat16(double value) {
  // An inexact float is made odd, so that it cannot pass for a tie.
  auto near = static_cast<float>(value);
  if (near != value && std::bit_cast<uint32_t>(near) % 2 == 0)
    near = std::nextafter(near, value > near ? INFINITY : -INFINITY);
  return truncateTo<runtime::Float16>(near);
}

static float extendFloat16(float value) {
  return std::bit_cast<runtime::Float16>(
      static_cast<uint16_t>(std::bit_cast<uint32_t>(value)));
}

std::vector<runtime::Symbol> execution::getCpuSymbols() {
  std::span<const runtime::Symbol> threads = runtime::getThreadsSymbols();
  std::vector<runtime::Symbol> symbols(threads.begin(), threads.end());
  auto add = [&](const char *name, auto *function) {
    symbols.push_back({name, reinterpret_cast<void *>(function)});
  };
  add("mwcpuContractF32", mwcpuContractF32);
  add("mwcpuContractF64", mwcpuContractF64);
  add("mwcpuHasStack", mwcpuHasStack);
  add("__truncsfbf2", truncateTo<runtime::BFloat16, float>);
  add("__truncdfbf2", truncateTo<runtime::BFloat16, double>);
  add("__truncsfhf2", truncateTo<runtime::Float16, float>);
  add("__truncdfhf2", truncateDoubleToFloat16);
  add("__extendhfsf2", extendFloat16);
  return symbols;
}
