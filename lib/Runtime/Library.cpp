//===- Library.cpp - Libraries that are loaded on demand ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Library.h"

#include <dlfcn.h>

using namespace meshwright;
using namespace meshwright::runtime;

Result<Library> Library::open(const std::vector<std::string> &paths,
                              bool isGlobal) {
  std::string reason;
  for (const std::string &path : paths) {
    if (void *handle = dlopen(path.c_str(),
                              RTLD_NOW | (isGlobal ? RTLD_GLOBAL : RTLD_LOCAL)))
      return Library(path, handle);
    if (reason.empty())
      reason = dlerror();
  }
  return Error{reason};
}

void *Library::find(const char *name) {
  void *address = dlsym(handle, name);
  if (!address && missing.empty())
    missing = name;
  return address;
}

Status Library::getStatus() const {
  return missing.empty() ? ok() : Error{path + " has no symbol " + missing};
}
