//===- Cublas.cpp - A mock of cuBLAS --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gpu.h"
#include "TensorIO/Half.h"

#include <algorithm>
#include <cstring>
#include <cublas_v2.h>

using namespace mock;
using namespace meshwright::runtime;

struct cublasContext {
  void *stream = nullptr;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  static cublasContext context;
  *handle = &context;
  return getCurrentGpu() < 0 ? CUBLAS_STATUS_NOT_INITIALIZED
                             : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) {
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t) { return "mock error"; }

template <typename T>
static double load(Operation &gemm, const void *base, int64_t index) {
  T value;
  std::memcpy(&value,
              gemm.read(reinterpret_cast<uint64_t>(base) + index * sizeof(T),
                        sizeof(T)),
              sizeof(T));
  return value;
}

static double load(Operation &gemm, cudaDataType type, const void *base,
                   int64_t index) {
  return (type == CUDA_R_64F   ? load<double>
          : type == CUDA_R_32F ? load<float>
          : type == CUDA_R_16F ? load<Float16>
                               : load<BFloat16>)(gemm, base, index);
}

template <typename T>
static void store(Operation &gemm, void *base, int64_t index, T value) {
  std::memcpy(gemm.write(reinterpret_cast<uint64_t>(base) + index * sizeof(T),
                         sizeof(T)),
              &value, sizeof(T));
}

static void store(Operation &gemm, cudaDataType type, void *base, int64_t index,
                  double value) {
  auto single = static_cast<float>(value);
  if (type == CUDA_R_64F)
    store(gemm, base, index, value);
  else if (type == CUDA_R_32F)
    store(gemm, base, index, single);
  else if (type == CUDA_R_16F)
    store(gemm, base, index, Float16(single));
  else
    store(gemm, base, index, BFloat16(single));
}

/// Returns a column-major matrix, or its transpose, with `lines` outermost.
static std::vector<double> loadMatrix(Operation &gemm, cudaDataType type,
                                      const void *base, int64_t start,
                                      int64_t lines, int64_t lineStride,
                                      int64_t depth, int64_t depthStride) {
  std::vector<double> values;
  for (int64_t line = 0; line < lines; ++line)
    for (int64_t k = 0; k < depth; ++k)
      values.push_back(
          load(gemm, type, base, start + line * lineStride + k * depthStride));
  return values;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t opA, cublasOperation_t opB,
    int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
    cudaDataType typeA, int64_t lda, long long strideA, const void *b,
    cudaDataType typeB, int64_t ldb, long long strideB, const void *beta,
    void *c, cudaDataType typeC, int64_t ldc, long long strideC, int64_t batch,
    cublasComputeType_t computeType, cublasGemmAlgo_t) {
  bool plainA = opA == CUBLAS_OP_N, plainB = opB == CUBLAS_OP_N;
  if (std::min({lda, ldb, ldc}) < 1 || lda < (plainA ? m : k) ||
      ldb < (plainB ? k : n) || ldc < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  bool isDouble = computeType == CUBLAS_COMPUTE_64F;
  if (typeA != typeB || (typeA == CUDA_R_64F) != isDouble ||
      (typeC != typeA && (isDouble || typeC != CUDA_R_32F)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  auto getScalar = [&](const void *value) {
    return isDouble ? *static_cast<const double *>(value)
                    : *static_cast<const float *>(value);
  };

  log("cublasGemm");
  Operation gemm(handle->stream, "a matrix product");
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    std::vector rows = loadMatrix(gemm, typeA, a, matrix * strideA, m,
                                  plainA ? 1 : lda, k, plainA ? lda : 1);
    std::vector columns = loadMatrix(gemm, typeB, b, matrix * strideB, n,
                                     plainB ? ldb : 1, k, plainB ? 1 : ldb);
    for (int64_t element = 0; element < m * n; ++element) {
      int64_t row = element % m, column = element / m;
      int64_t index = matrix * strideC + row + column * ldc;
      double sum = 0;
      for (int64_t i = 0; i < k; ++i)
        sum += rows[row * k + i] * columns[column * k + i];
      sum *= getScalar(alpha);
      if (getScalar(beta) != 0)
        sum += getScalar(beta) * load(gemm, typeC, c, index);
      store(gemm, typeC, c, index, sum);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
