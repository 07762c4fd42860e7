//===- StopSignals.h - Requests to stop the process -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_STOPSIGNALS_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_STOPSIGNALS_H

#include <array>
#include <atomic>
#include <csignal>

namespace meshwright::runtime {

/// While it lives, a signal that asks the process to stop is only noted, so
/// that the process can report it and clean up.
class StopSignals {
public:
  StopSignals() {
    struct sigaction action{};
    action.sa_handler = [](int number) { received = number; };
    action.sa_flags = SA_RESTART;
    for (size_t i = 0; i < numbers.size(); ++i) {
      sigaction(numbers[i], nullptr, &previous[i]);
      // As under nohup.
      if (previous[i].sa_handler != SIG_IGN)
        sigaction(numbers[i], &action, nullptr);
    }
  }
  StopSignals(const StopSignals &) = delete;
  ~StopSignals() {
    for (size_t i = 0; i < numbers.size(); ++i)
      sigaction(numbers[i], &previous[i], nullptr);
  }

  /// The number of the signal, or zero.
  int getReceived() const { return received; }

private:
  static constexpr std::array numbers = {SIGHUP, SIGINT, SIGTERM};
  static inline std::atomic<int> received = 0;
  std::array<struct sigaction, numbers.size()> previous{};
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_STOPSIGNALS_H
