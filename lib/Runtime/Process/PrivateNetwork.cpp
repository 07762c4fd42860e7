//===- PrivateNetwork.cpp - A network of loopback alone -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/PrivateNetwork.h"
#include "Support/Streams.h"

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::runtime;

static bool writeSetting(const char *path, const char *text) {
  Descriptor file(open(path, O_WRONLY | O_CLOEXEC));
  return file && write(file.get(), text, std::strlen(text)) >= 0;
}

static bool mapToItself(const char *path, unsigned id) {
  char text[32];
  std::snprintf(text, sizeof(text), "%u %u 1", id, id);
  return writeSetting(path, text);
}

static bool enterNamespace() {
  if (unshare(CLONE_NEWNET) == 0)
    return true;
  // In a user namespace, root would lose its access to other users' files.
  uid_t user = geteuid();
  gid_t group = getegid();
  return user != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
         writeSetting("/proc/self/setgroups", "deny") &&
         mapToItself("/proc/self/uid_map", user) &&
         mapToItself("/proc/self/gid_map", group);
}

bool runtime::enterPrivateNetwork() {
  if (!enterNamespace())
    return false;
  Descriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  return control && ioctl(control.get(), SIOCSIFFLAGS, &request) == 0;
}

bool runtime::canEnterPrivateNetwork() {
  pid_t pid = fork();
  if (pid == 0)
    _exit(enterPrivateNetwork() ? 0 : 1);
  int status = 0;
  return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

// The library that is built from BindLoopback.c.
asm(".pushsection .rodata\n"
    "mwLoopbackBegin: .incbin \"" MESHWRIGHT_LOOPBACK_LIBRARY "\"\n"
    "mwLoopbackEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const std::byte mwLoopbackBegin[],
    mwLoopbackEnd[];

Result<LoopbackLibrary> LoopbackLibrary::create() {
  auto fail = [](const std::string &reason) {
    return Error{"a library cannot be preloaded (" + reason + ")"};
  };
  // Other processes could not open this one's descriptors.
  if (prctl(PR_GET_DUMPABLE) != 1)
    return fail("this process is privileged");
  Descriptor file(memfd_create("meshwright-loopback", MFD_CLOEXEC));
  if (!file)
    return fail(std::strerror(errno));
  std::span<const std::byte> code(mwLoopbackBegin, mwLoopbackEnd);
  if (std::error_code error = writeAll(file.get(), {&code, 1}))
    return fail(error.message());
  std::error_code error;
  std::string path = std::filesystem::canonical("/proc/self/fd", error) /
                     std::to_string(file.get());
  if (error)
    return fail("/proc: " + error.message());
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return fail(dlerror());
  dlclose(handle);
  return LoopbackLibrary{std::move(file), path};
}
