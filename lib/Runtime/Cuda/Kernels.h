//===- Kernels.h - Work on the compute stream -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_KERNELS_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_KERNELS_H

#include "Runtime/Cuda/Gpu.h"

namespace meshwright::runtime {

/// A batch of matrices. Distances count elements.
struct Matrices {
  void *data;
  int64_t batchStride;
  /// The distance between rows, or between columns if `isColumnMajor`.
  int64_t leadingDim;
  bool isColumnMajor;
};

/// `out = lhs * rhs`, or if it `accumulates` `out += lhs * rhs`, for each of
/// `batch` matrices.
struct MatrixProduct {
  /// Sums are in f64 if the factors are, and otherwise in f32. `out` has that
  /// type or the factors'.
  MwNcclDataType factorType, resultType;
  bool accumulates;
  int64_t batch, rows, columns, depth;
  Matrices lhs, rhs, out;
};

/// Starts generated kernels and cuBLAS's. No method waits for them.
class Kernels {
public:
  explicit Kernels(const Gpu &gpu);

  /// Starts the kernel `name` of `ptx`; both strings must outlive this object.
  /// Its one parameter is a copy of `words`. It has work for `numThreads`.
  void launch(const char *ptx, const char *name, int64_t numThreads,
              const int64_t *words);
  void multiply(const MatrixProduct &product);

  /// The message of the first check that failed inside a kernel. The compute
  /// stream must be idle.
  std::optional<std::string> findFault() const;

private:
  struct Module {
    CUmodule handle;
    /// Of the variable that points at the message.
    CUdeviceptr fault;
    std::map<const char *, CUfunction> functions;
  };

  Module &getModule(const char *ptx);

  const Gpu &gpu;
  cublasHandle_t cublas = nullptr;
  std::map<const char *, Module> modules;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_KERNELS_H
