//===- Streams.cpp - Whole reads and writes -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Streams.h"

#include <csignal>
#include <unistd.h>

using namespace meshwright;

Status meshwright::readExactly(FILE *file, void *data, size_t size,
                               const std::string &what) {
  if (size == 0 || std::fread(data, 1, size, file) == size)
    return ok();
  if (std::ferror(file))
    return Error{"cannot read: " + std::generic_category().message(errno)};
  return Error{"the file is truncated in " + what};
}

namespace {
/// While it lives, a closed pipe or a file size limit makes this thread's
/// writes fail instead of killing the process.
class WriteSignalGuard {
public:
  WriteSignalGuard() {
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &previous);
  }
  WriteSignalGuard(const WriteSignalGuard &) = delete;
  ~WriteSignalGuard() {
    timespec noWait{};
    sigtimedwait(&signals, nullptr, &noWait);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

private:
  sigset_t signals, previous;
};
} // namespace

std::error_code
meshwright::writeAll(int fd,
                     std::span<const std::span<const std::byte>> pieces) {
  WriteSignalGuard guard;
  for (std::span<const std::byte> piece : pieces) {
    while (!piece.empty()) {
      ssize_t written = write(fd, piece.data(), piece.size());
      if (written >= 0)
        piece = piece.subspan(written);
      else if (errno != EINTR)
        return {errno, std::generic_category()};
    }
  }
  return {};
}
