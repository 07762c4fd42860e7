//===- Ptx.h - An interpreter of PTX ----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It knows the instructions that LLVM and libdevice use in our kernels.
// Executing any other ends the process.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TEST_CUDA_MOCK_PTX_H
#define MESHWRIGHT_TEST_CUDA_MOCK_PTX_H

#include "Gpu.h"

#include <deque>
#include <map>

namespace mock {

struct Type {
  /// 'b', 'u', 's', 'f', 'p' for a predicate, or 'h' for bf16.
  char kind = 'b';
  unsigned bits = 64;
  /// Two for a pair of half-precision values.
  unsigned lanes = 1;

  bool isFloat() const { return kind == 'f' || kind == 'h'; }
};

/// A register plus a constant. Register 0 is always zero.
struct Operand {
  size_t reg = 0;
  uint64_t constant = 0;
  /// Of a variable in the frame.
  size_t size = 0;
  /// Of a list in braces or parentheses.
  std::vector<Operand> elements = {};
};

/// The registers that have a value when a function starts.
enum FixedRegister : uint8_t {
  Zero,
  FrameAddress,
  ThreadId,
  NumThreads,
  BlockId,
  NumBlocks,
  NumFixedRegisters
};

/// Makes a name of up to eight letters something to switch on.
constexpr uint64_t tag(std::string_view name) {
  uint64_t value = 0;
  for (char letter : name)
    value = value << 8 | static_cast<uint8_t>(letter);
  return value;
}

struct Function;

struct Instruction {
  bool has(uint64_t modifier) const {
    for (uint64_t own : modifiers)
      if (own == modifier)
        return true;
    return false;
  }

  std::string text;
  uint64_t opcode = 0;
  std::vector<uint64_t> modifiers;
  /// They differ only for a conversion.
  Type resultType, type;
  /// It runs unless this register equals `skipsIf`.
  size_t guard = Zero;
  bool skipsIf = true;
  std::vector<Operand> operands;
  /// Of a branch, and of a call, whose operands are its result and arguments.
  std::string label;
  size_t target = 0;
  const Function *callee = nullptr;
};

/// In a function, `address` counts from the start of the frame.
struct Variable {
  uint64_t address = 0;
  size_t size = 0;
};

struct Function {
  bool isKernel = false;
  /// Whether its threads wait for each other.
  bool cooperates = false;
  /// Any result comes first.
  std::vector<Variable> parameters;
  size_t frameSize = 0, numRegisters = 0;
  std::vector<Instruction> code;
};

struct Module {
  std::map<std::string, Variable> globals;
  std::map<std::string, Function> functions;
  /// The addresses of variables in shared memory count up to this.
  size_t sharedBytes = 0;
};

constexpr size_t warpSize = 32;

/// Whether all threads of a warp execute `instruction` together.
inline bool isCollective(const Instruction &instruction) {
  uint64_t opcode = instruction.opcode;
  return opcode == tag("bar") || opcode == tag("barrier") ||
         opcode == tag("shfl") || opcode == tag("mma") ||
         opcode == tag("ldmatrix");
}

/// The shared memory of one block. It ends the process if a byte is read before
/// it is written, or if only luck would order two threads' accesses.
class SharedMemory {
public:
  std::byte *access(uint64_t address, size_t size, bool isWrite, size_t thread);
  void passBarrier() { ++epoch; }

private:
  struct Access {
    size_t epoch = 0, thread = 0;
  };
  struct Chunk {
    alignas(16) std::array<std::byte, 16> bytes;
    Access write, read;
  };

  std::map<uint64_t, Chunk> chunks;
  size_t epoch = 1;
};

/// Executes a shuffle, or a load or product of matrices, in the `registers` of
/// the warp whose first thread is `firstThread`.
void executeInWarp(const Instruction &instruction,
                   const std::array<uint64_t *, warpSize> &registers,
                   SharedMemory &shared, size_t firstThread);

void parse(const std::string &ptx, Module &module);

/// The result of an instruction that only computes, from up to four operands.
uint64_t evaluate(const Instruction &instruction,
                  const std::array<uint64_t, 4> &operands);

/// Runs each thread until it ends or has to wait, the last first. Returns the
/// most instructions that one has executed.
uint64_t launch(const Function &kernel, unsigned blocks, unsigned threads,
                void **parameters, Operation &memory);

} // namespace mock

#endif // MESHWRIGHT_TEST_CUDA_MOCK_PTX_H
