//===- CudaApi.cpp - Loading the driver, NCCL and cuBLAS ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/CudaApi.h"

#include <cstdlib>

using namespace meshwright;
using namespace meshwright::runtime;

/// Opens the file that `variable` names, or else one of `names` wherever the
/// loader or the toolkit has it.
static Result<Library> openLibrary(const char *variable,
                                   const std::vector<std::string> &names) {
  if (const char *chosen = std::getenv(variable))
    return Library::open({chosen});
  std::vector<std::string> paths = names;
  for (const char *home : std::initializer_list<const char *>{
           std::getenv("CUDA_HOME"), "/usr/local/cuda"})
    for (const char *folder : {"/lib64/", "/lib/"})
      for (const std::string &name : names)
        if (home)
          paths.push_back(home + (folder + name));
  return Library::open(paths);
}

static Status loadDriver(CudaApi &api) {
  Result<Library> library = openLibrary("MESHWRIGHT_LIBCUDA", {"libcuda.so.1"});
  if (!library)
    return Error{"the NVIDIA driver is missing: " + library.getError().message};
  MESHWRIGHT_DRIVER_FUNCTIONS(MESHWRIGHT_BIND_IMPORT)
  // New headers name a second version, which drivers before CUDA 12.8 lack.
  library->bind(api.cuEventElapsedTime, "cuEventElapsedTime");
  if (Status status = library->getStatus(); !status)
    return Error{"the NVIDIA driver is too old: " + status.getError().message};

  CUresult status = api.cuInit(0);
  if (status == CUDA_SUCCESS)
    status = api.cuDeviceGetCount(&api.numGpus);
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NO_DEVICE)
    return Error{"the NVIDIA driver does not start: " + api.describe(status)};
  return api.numGpus > 0 ? ok() : Error{"the NVIDIA driver finds no GPU"};
}

static Status loadNccl(CudaApi &api) {
  Result<Library> library = openLibrary("MESHWRIGHT_LIBNCCL", {"libnccl.so.2"});
  if (!library)
    return Error{"NCCL is missing: " + library.getError().message};
  MESHWRIGHT_NCCL_FUNCTIONS(MESHWRIGHT_BIND_IMPORT)
  if (Status status = library->getStatus(); !status)
    return Error{"NCCL is too old: " + status.getError().message};
  return ok();
}

static Status loadCublas(CudaApi &api) {
  // The functions that the runtime calls are the same in all of these.
  Result<Library> library =
      openLibrary("MESHWRIGHT_LIBCUBLAS",
                  {"libcublas.so." + std::to_string(CUBLAS_VER_MAJOR),
                   "libcublas.so.13", "libcublas.so.12"});
  if (!library)
    return Error{"cuBLAS is missing: " + library.getError().message};
  MESHWRIGHT_CUBLAS_FUNCTIONS(MESHWRIGHT_BIND_IMPORT)
  if (Status status = library->getStatus(); !status)
    return Error{"cuBLAS is too old: " + status.getError().message};
  return ok();
}

static Result<CudaApi> load() {
  CudaApi api{};
  std::string faults;
  for (auto *loadPart : {loadDriver, loadNccl, loadCublas})
    if (Status status = loadPart(api); !status)
      faults += "\n  " + status.getError().message;
  if (!faults.empty())
    return Error{"cannot run on CUDA:" + faults};
  return api;
}

const Result<CudaApi> &CudaApi::get() {
  static const Result<CudaApi> api = load();
  return api;
}

std::string CudaApi::describe(CUresult status) const {
  const char *text = nullptr;
  cuGetErrorString(status, &text);
  return text ? text : "error " + std::to_string(status);
}

std::string CudaApi::describe(ncclResult_t status) const {
  // NCCL keeps one last message for the process.
  const char *last = ncclGetLastError(nullptr);
  std::string detail = last ? last : "";
  detail.erase(detail.find_last_not_of('\n') + 1);
  return ncclGetErrorString(status) + (detail.empty() ? "" : ": " + detail);
}

std::string CudaApi::describe(cublasStatus_t status) const {
  return cublasGetStatusString(status);
}
