//===- BindLoopback.c - Keeps a program's ports on loopback ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// See `LoopbackLibrary` in PrivateNetwork.h.

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t size) {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
  } copy = {0};
  if (!address || size > sizeof(copy))
    return (int)syscall(SYS_bind, socket, address, size);
  memcpy(&copy, address, size);
  if (copy.any.sa_family == AF_INET && copy.v4.sin_addr.s_addr == INADDR_ANY)
    copy.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (copy.any.sa_family == AF_INET6 &&
      IN6_IS_ADDR_UNSPECIFIED(&copy.v6.sin6_addr))
    copy.v6.sin6_addr = in6addr_loopback;
  return (int)syscall(SYS_bind, socket, &copy, size);
}
