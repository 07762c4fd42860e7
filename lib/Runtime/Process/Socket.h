//===- Socket.h - Sockets between the ranks ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_SOCKET_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_SOCKET_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <deque>
#include <optional>
#include <sys/socket.h>
#include <utility>
#include <vector>

namespace meshwright::runtime {

/// Owns a file descriptor.
class Descriptor {
public:
  explicit Descriptor(int fd = -1) : fd(fd) {}
  Descriptor(Descriptor &&other) noexcept : fd(std::exchange(other.fd, -1)) {}
  Descriptor &operator=(Descriptor other) noexcept {
    std::swap(fd, other.fd);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd; }
  explicit operator bool() const { return fd >= 0; }

private:
  int fd;
};

/// Plain data, so that it can be sent.
struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;
};

/// An address that only this host can reach, and that leaves no file.
Address getLocalAddress(const std::string &name);
/// Port `port` of every IPv4 interface. With 0, the system picks one.
Address getAnyAddress(int port);
Result<std::vector<Address>> resolve(const std::string &host, int port);
/// Whether `host` is an address, or "localhost": no name that other hosts may
/// resolve differently.
bool isLiteralHost(const std::string &host);
/// Where other hosts may reach `listener`, which is bound to any address.
std::vector<Address> getPublicAddresses(const Descriptor &listener);

/// Lets the process open `count` sockets beside its other files.
Status reserveDescriptors(int count);

/// The process at the other end of a local socket, or zero.
pid_t getPeerProcess(int socket);

// These return sockets that never block.

Result<Descriptor> listenAt(const Address &address);
/// Returns none if nobody waits, or for a local peer of another user.
Descriptor acceptFrom(const Descriptor &listener);
/// Returns none unless the peer answers within a second.
Descriptor connectTo(const Address &address);

/// A socket that carries whole frames, and queues what it cannot send yet.
class Channel {
public:
  struct Header {
    uint32_t kind;
    /// The other end of a message that passes through rank 0.
    int32_t rank;
    uint64_t size;
  };
  struct Frame {
    Header header;
    std::vector<std::byte> payload;
  };

  explicit Channel(Descriptor socket) : socket(std::move(socket)) {}

  int getDescriptor() const { return socket.get(); }
  /// False once the peer has gone.
  bool isOpen() const { return static_cast<bool>(socket); }
  void close();

  void send(uint32_t kind, int32_t rank, std::vector<std::byte> payload);
  bool hasOutput() const { return !output.empty(); }
  /// Writes what the socket takes.
  void flush();
  /// Reads what is there. A frame above `maxSize` closes the channel.
  std::optional<Frame> receive(uint64_t maxSize);

private:
  Descriptor socket;
  std::deque<Frame> output;
  Frame input{};
  /// How far the first frame of each direction has got, header included.
  size_t numWritten = 0, numRead = 0;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_SOCKET_H
