//===- Kernels.cpp - Work on the compute stream ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Kernels.h"

#include <algorithm>
#include <array>
#include <bit>

using namespace meshwright::runtime;

/// The kernels of attention count on this.
static constexpr int64_t threadsPerBlock = 128;
/// Each thread loops over the work, so any grid gives the same result. This one
/// fills the largest GPUs several times over.
static constexpr int64_t maxBlocks = 8192;

Kernels::Kernels(const Gpu &gpu) : gpu(gpu) {
  gpu.require("cublasCreate", gpu.api.cublasCreate(&cublas));
  gpu.require("cublasSetStream", gpu.api.cublasSetStream(cublas, gpu.compute));
  // Or partial sums may be rounded to a half-precision result's type.
  gpu.require("cublasSetMathMode",
              gpu.api.cublasSetMathMode(
                  cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

Kernels::Module &Kernels::getModule(const char *ptx) {
  auto [entry, isNew] = modules.try_emplace(ptx);
  Module &module = entry->second;
  if (isNew) {
    size_t size = 0;
    gpu.require("loading the kernels",
                gpu.api.cuModuleLoadData(&module.handle, ptx));
    gpu.require("cuModuleGetGlobal",
                gpu.api.cuModuleGetGlobal(&module.fault, &size, module.handle,
                                          "mw_fault"));
  }
  return module;
}

void Kernels::launch(const char *ptx, const char *name, int64_t numThreads,
                     const int64_t *words) {
  if (numThreads <= 0)
    return;
  Module &module = getModule(ptx);
  CUfunction &function = module.functions[name];
  if (!function)
    gpu.require("cuModuleGetFunction",
                gpu.api.cuModuleGetFunction(&function, module.handle, name));

  int64_t threads = std::min(numThreads, threadsPerBlock);
  int64_t blocks = std::min((numThreads - 1) / threads + 1, maxBlocks);
  void *parameter = const_cast<int64_t *>(words);
  gpu.require("cuLaunchKernel",
              gpu.api.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1,
                                     /*sharedMemBytes=*/0, gpu.compute,
                                     &parameter, /*extra=*/nullptr));
}

static cudaDataType getCudaType(MwNcclDataType type) {
  return type == MwNcclFloat16    ? CUDA_R_16F
         : type == MwNcclBfloat16 ? CUDA_R_16BF
         : type == MwNcclFloat32  ? CUDA_R_32F
                                  : CUDA_R_64F;
}

void Kernels::multiply(const MatrixProduct &product) {
  auto [factorType, resultType, accumulates, batch, rows, columns, depth, lhs,
        rhs, out] = product;
  if (std::min({batch, rows, columns, depth}) <= 0)
    return;
  // cuBLAS writes column-major, so for rows it computes the transposed product.
  if (!out.isColumnMajor) {
    std::swap(lhs, rhs);
    std::swap(rows, columns);
  }
  auto getOperation = [&](const Matrices &factor) {
    return factor.isColumnMajor == product.out.isColumnMajor ? CUBLAS_OP_N
                                                             : CUBLAS_OP_T;
  };

  bool isDouble = factorType == MwNcclFloat64;
  auto getScale = [&](bool isOne) -> const void * {
    static constexpr std::array<double, 2> doubles = {0, 1};
    static constexpr std::array<float, 2> floats = {0, 1};
    return isDouble ? static_cast<const void *>(&doubles[isOne])
                    : &floats[isOne];
  };
  cudaDataType type = getCudaType(factorType);
  gpu.require("cublasGemmStridedBatchedEx",
              gpu.api.cublasGemmStridedBatchedEx_64(
                  cublas, getOperation(lhs), getOperation(rhs), rows, columns,
                  depth, /*alpha=*/getScale(true), lhs.data, type,
                  lhs.leadingDim, lhs.batchStride, rhs.data, type,
                  rhs.leadingDim, rhs.batchStride,
                  /*beta=*/getScale(accumulates), out.data,
                  getCudaType(resultType), out.leadingDim, out.batchStride,
                  batch, isDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                  CUBLAS_GEMM_DEFAULT));
}

std::optional<std::string> Kernels::findFault() const {
  for (const auto &[ptx, module] : modules) {
    const char *next = nullptr;
    gpu.copyNow(static_cast<void *>(&next), std::bit_cast<void *>(module.fault),
                sizeof(next));
    if (!next)
      continue;
    for (std::string message;; ++next) {
      char letter = 0;
      gpu.copyNow(&letter, next, 1);
      if (letter == 0)
        return message;
      message += letter;
    }
  }
  return std::nullopt;
}
