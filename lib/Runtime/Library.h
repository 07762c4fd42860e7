//===- Library.h - Libraries that are loaded on demand ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_LIBRARY_H
#define MESHWRIGHT_LIB_RUNTIME_LIBRARY_H

#include "meshwright/Sharding/Result.h"

#include <memory>
#include <vector>

namespace meshwright::runtime {

/// A shared library that stays loaded. MPI, CUDA and BLAS are opened in this
/// way, so that the tools start on a machine that lacks them.
class Library {
public:
  /// Opens the first of `paths` that loads. With `isGlobal`, later libraries
  /// can use its symbols. The error is that of the first path.
  static Result<Library> open(const std::vector<std::string> &paths,
                              bool isGlobal = false);

  /// Sets `pointer` to the function or object `name`, or to null.
  template <typename T>
  void bind(T *&pointer, const char *name) {
    pointer = reinterpret_cast<T *>(find(name));
  }

  /// Fails if `bind` has missed a symbol.
  Status getStatus() const;

private:
  Library(std::string path, void *handle)
      : path(std::move(path)), handle(handle) {}
  void *find(const char *name);

  std::string path;
  void *handle;
  std::string missing;
};

} // namespace meshwright::runtime

// For lists of a library's functions. The first declares a member of the
// function's name and type; the second fills it from `library` into `api`,
// under the versioned name that the library's header may define it as.
#define MESHWRIGHT_DECLARE_IMPORT(name) decltype(&::name) name;
#define MESHWRIGHT_BIND_IMPORT(name)                                           \
  library->bind(api.name, MESHWRIGHT_SPELL_IMPORT(name));
#define MESHWRIGHT_SPELL_IMPORT(name) #name

#endif // MESHWRIGHT_LIB_RUNTIME_LIBRARY_H
