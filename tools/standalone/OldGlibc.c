//===- OldGlibc.c - What Debian 12's archives miss in glibc 2.28 ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// LLVM and libstdc++ were compiled for glibc 2.36, but use only these of the
// symbols that it has gained since 2.28. The linker reports any other.

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

// NOLINTBEGIN(readability-identifier-naming)

/// Zero stands for "there may be other threads", which is always safe.
char __libc_single_threaded = 0;

uint32_t arc4random(void) {
  uint32_t value;
  if (getentropy(&value, sizeof(value)) != 0)
    abort();
  return value;
}

/// Only LLVM's timers ask, for a column that they leave out if it is zero.
struct mallinfo2 mallinfo2(void) { return (struct mallinfo2){0}; }

/// Waits by the wall clock, as libstdc++ does when it is built for an old
/// glibc.
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           clockid_t clock, const struct timespec *deadline) {
  const long second = 1000000000;
  struct timespec now, end;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &end);
  // One second is borrowed, to keep the nanoseconds positive.
  long nanoseconds = end.tv_nsec + deadline->tv_nsec - now.tv_nsec + second;
  end.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / second;
  end.tv_nsec = nanoseconds % second;
  return pthread_cond_timedwait(condition, mutex, &end);
}

// NOLINTEND(readability-identifier-naming)
