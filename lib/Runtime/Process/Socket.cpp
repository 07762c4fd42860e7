//===- Socket.cpp - Sockets between the ranks -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Socket.h"

#include <algorithm>
#include <arpa/inet.h>
#include <cstring>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <span>
#include <sys/resource.h>
#include <sys/un.h>
#include <system_error>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::runtime;

Descriptor::~Descriptor() {
  if (fd >= 0)
    close(fd);
}

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

static Address makeAddress(const void *data, size_t size) {
  Address address;
  std::memcpy(&address.storage, data, size);
  address.size = static_cast<socklen_t>(size);
  return address;
}

static const sockaddr *getPointer(const Address &address) {
  return reinterpret_cast<const sockaddr *>(&address.storage);
}

Address runtime::getLocalAddress(const std::string &name) {
  sockaddr_un local{};
  local.sun_family = AF_UNIX;
  // The leading zero makes the name abstract.
  std::string path = std::string(1, '\0') + "meshwright-" +
                     std::to_string(getuid()) + "-" +
                     std::to_string(std::hash<std::string>()(name));
  path.copy(local.sun_path, sizeof(local.sun_path));
  return makeAddress(&local, offsetof(sockaddr_un, sun_path) + path.size());
}

Address runtime::getAnyAddress(int port) {
  sockaddr_in any{};
  any.sin_family = AF_INET;
  any.sin_port = htons(port);
  return makeAddress(&any, sizeof(any));
}

Result<std::vector<Address>> runtime::resolve(const std::string &host,
                                              int port) {
  addrinfo hints{}, *list = nullptr;
  hints.ai_socktype = SOCK_STREAM;
  if (int fault = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                              &hints, &list))
    return Error{"cannot find the host '" + host + "': " + gai_strerror(fault)};
  std::vector<Address> addresses;
  for (const addrinfo *entry = list; entry; entry = entry->ai_next)
    addresses.push_back(makeAddress(entry->ai_addr, entry->ai_addrlen));
  freeaddrinfo(list);
  return addresses;
}

bool runtime::isLiteralHost(const std::string &host) {
  in6_addr ignored;
  return host == "localhost" ||
         inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

std::vector<Address> runtime::getPublicAddresses(const Descriptor &listener) {
  sockaddr_in bound{};
  socklen_t size = sizeof(bound);
  getsockname(listener.get(), reinterpret_cast<sockaddr *>(&bound), &size);
  std::vector<Address> addresses;
  ifaddrs *list = nullptr;
  if (getifaddrs(&list) != 0)
    return addresses;
  for (const ifaddrs *entry = list; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET ||
        (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
      continue;
    bound.sin_addr = reinterpret_cast<sockaddr_in *>(entry->ifa_addr)->sin_addr;
    addresses.push_back(makeAddress(&bound, sizeof(bound)));
  }
  freeifaddrs(list);
  return addresses;
}

//===----------------------------------------------------------------------===//
// Connections
//===----------------------------------------------------------------------===//

static constexpr int socketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Status runtime::reserveDescriptors(int count) {
  // For the libraries' own files and sockets.
  constexpr rlim_t fewestOthers = 32, usualOthers = 1024;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < count + fewestOthers)
    return Error{"a process may open only " + std::to_string(limit.rlim_max) +
                 " files; see 'ulimit -n'"};
  limit.rlim_cur =
      std::clamp<rlim_t>(count + usualOthers, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return ok();
}

static Descriptor openSocket(const Address &address) {
  return Descriptor(
      socket(address.storage.ss_family, SOCK_STREAM | socketFlags, 0));
}

static void enable(const Descriptor &socket, int level, int option) {
  int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

pid_t runtime::getPeerProcess(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

static Descriptor prepareConnection(Descriptor socket, int family) {
  if (family != AF_UNIX) {
    enable(socket, IPPROTO_TCP, TCP_NODELAY);
    return socket;
  }
  // An abstract address has no permissions.
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != geteuid())
    return Descriptor();
  return socket;
}

Result<Descriptor> runtime::listenAt(const Address &address) {
  Descriptor socket = openSocket(address);
  enable(socket, SOL_SOCKET, SO_REUSEADDR);
  if (!socket || bind(socket.get(), getPointer(address), address.size) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0)
    return Error{std::generic_category().message(errno)};
  return socket;
}

Descriptor runtime::acceptFrom(const Descriptor &listener) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  Descriptor socket(accept4(listener.get(), reinterpret_cast<sockaddr *>(&peer),
                            &size, socketFlags));
  return socket ? prepareConnection(std::move(socket), peer.ss_family)
                : Descriptor();
}

/// TCP joins a socket to itself if nobody listens at a port of this host, and
/// the system picks the same port for the socket's own end.
static bool isConnectedToItself(const Descriptor &socket) {
  sockaddr_storage own{}, peer{};
  socklen_t ownSize = sizeof(own), peerSize = sizeof(peer);
  getsockname(socket.get(), reinterpret_cast<sockaddr *>(&own), &ownSize);
  getpeername(socket.get(), reinterpret_cast<sockaddr *>(&peer), &peerSize);
  return std::memcmp(&own, &peer, sizeof(own)) == 0;
}

Descriptor runtime::connectTo(const Address &address) {
  Descriptor socket = openSocket(address);
  // Should it take the port that it asks for, the listener can still have that.
  enable(socket, SOL_SOCKET, SO_REUSEADDR);
  if (connect(socket.get(), getPointer(address), address.size) != 0) {
    pollfd entry{socket.get(), POLLOUT, 0};
    if (errno != EINPROGRESS || poll(&entry, 1, /*timeout=*/1000) != 1 ||
        entry.revents != POLLOUT)
      return Descriptor();
  }
  if (isConnectedToItself(socket))
    return Descriptor();
  return prepareConnection(std::move(socket), address.storage.ss_family);
}

//===----------------------------------------------------------------------===//
// Frames
//===----------------------------------------------------------------------===//

/// The bytes of `frame` from `offset` to the end of its header or its payload.
static std::span<std::byte> getRest(Channel::Frame &frame, size_t offset) {
  if (offset < sizeof(frame.header))
    return std::as_writable_bytes(std::span(&frame.header, 1)).subspan(offset);
  return std::span(frame.payload).subspan(offset - sizeof(frame.header));
}

static bool isTemporary(ssize_t count) {
  return count < 0 && (errno == EAGAIN || errno == EINTR);
}

void Channel::close() {
  socket = Descriptor();
  output.clear();
}

void Channel::send(uint32_t kind, int32_t rank,
                   std::vector<std::byte> payload) {
  if (!isOpen())
    return;
  Header header{kind, rank, payload.size()};
  output.push_back({header, std::move(payload)});
  flush();
}

void Channel::flush() {
  while (!output.empty()) {
    std::span<std::byte> rest = getRest(output.front(), numWritten);
    if (rest.empty()) {
      output.pop_front();
      numWritten = 0;
      continue;
    }
    ssize_t count =
        ::send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      numWritten += count;
      continue;
    }
    // The peer's last words may still wait to be read, so `receive` closes.
    if (!isTemporary(count)) {
      output.clear();
      numWritten = 0;
    }
    return;
  }
}

std::optional<Channel::Frame> Channel::receive(uint64_t maxSize) {
  while (isOpen()) {
    std::span<std::byte> rest = getRest(input, numRead);
    if (rest.empty()) {
      numRead = 0;
      return std::exchange(input, {});
    }
    ssize_t count = recv(socket.get(), rest.data(), rest.size(), 0);
    if (isTemporary(count))
      break;
    numRead += std::max<ssize_t>(count, 0);
    bool endsHeader = numRead == sizeof(Header);
    if (count <= 0 || (endsHeader && input.header.size > maxSize))
      close();
    else if (endsHeader)
      input.payload.resize(input.header.size);
  }
  return std::nullopt;
}
