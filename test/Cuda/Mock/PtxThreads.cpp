//===- PtxThreads.cpp - Running the threads of a kernel -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ptx.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace mock;

namespace {

class Thread {
public:
  explicit Thread(Operation &memory) : memory(memory) {}

  /// `parameters` has the address of each. Returns false after `exit`.
  bool call(const Function &function, void *const *parameters);

  std::array<uint64_t, NumFixedRegisters> fixed{};

private:
  std::byte *locate(uint64_t address, size_t size, bool isWrite);
  void transfer(const Instruction &instruction, uint64_t *registers);

  Operation &memory;
  // Frames and registers of the calls in progress.
  alignas(16) static inline std::array<uint64_t, 1 << 18> stack;
  size_t top = 0;
};

} // namespace

static uint64_t getValue(const Operand &operand, const uint64_t *registers) {
  return registers[operand.reg] + operand.constant;
}

std::byte *Thread::locate(uint64_t address, size_t size, bool isWrite) {
  if (address % size != 0)
    die("a kernel uses a misaligned address");
  if (address - reinterpret_cast<uint64_t>(stack.data()) < top * 8)
    return std::bit_cast<std::byte *>(address);
  return isWrite ? memory.write(address, size)
                 : const_cast<std::byte *>(memory.read(address, size));
}

/// A load or a store, perhaps of several elements.
void Thread::transfer(const Instruction &instruction, uint64_t *registers) {
  bool isWrite = instruction.opcode == tag("st");
  const Operand &value = instruction.operands[isWrite ? 1 : 0];
  size_t count = std::max<size_t>(value.elements.size(), 1);
  size_t width = instruction.type.bits / 8, unused = 64 - instruction.type.bits;
  std::byte *data =
      locate(getValue(instruction.operands[isWrite ? 0 : 1], registers),
             count * width, isWrite);
  for (size_t i = 0; i < count; ++i, data += width) {
    const Operand &element = value.elements.empty() ? value : value.elements[i];
    uint64_t bits = isWrite ? getValue(element, registers) : 0;
    if (isWrite) {
      std::memcpy(data, &bits, width);
      continue;
    }
    std::memcpy(&bits, data, width);
    registers[element.reg] =
        instruction.type.kind == 's'
            ? static_cast<int64_t>(bits << unused) >> unused
            : bits;
  }
}

/// A move between a register and a list of its parts.
static void repack(const Instruction &instruction, uint64_t *registers) {
  const Operand &target = instruction.operands[0];
  const Operand &source = instruction.operands[1];
  bool splits = !target.elements.empty();
  const std::vector<Operand> &parts = (splits ? target : source).elements;
  size_t bits = instruction.type.bits / parts.size();
  uint64_t whole = splits ? getValue(source, registers) : 0;
  uint64_t mask = ~uint64_t{0} >> (64 - bits);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (splits)
      registers[parts[i].reg] = whole >> i * bits & mask;
    else
      whole |= (getValue(parts[i], registers) & mask) << i * bits;
  }
  if (!splits)
    registers[target.reg] = whole;
}

bool Thread::call(const Function &function, void *const *parameters) {
  size_t base = top;
  top += function.frameSize / 8 + (function.numRegisters + 1) / 2 * 2;
  if (function.code.empty() || top > stack.size())
    die("a call has no callee or no stack");
  auto *frame = reinterpret_cast<std::byte *>(&stack[base]);
  uint64_t *registers = &stack[base + function.frameSize / 8];
  std::ranges::copy(fixed, registers);
  registers[FrameAddress] = reinterpret_cast<uint64_t>(frame);
  for (size_t i = 0; i < function.parameters.size(); ++i)
    std::memcpy(frame + function.parameters[i].address, parameters[i],
                function.parameters[i].size);

  bool isAlive = true;
  for (size_t next = 0; isAlive && next < function.code.size();) {
    const Instruction &instruction = function.code[next++];
    const std::vector<Operand> &operands = instruction.operands;
    if ((registers[instruction.guard] & 1) == instruction.skipsIf)
      continue;
    switch (instruction.opcode) {
    case tag("bra"):
      next = instruction.target;
      break;
    case tag("ret"):
      next = function.code.size();
      break;
    case tag("exit"):
      isAlive = false;
      break;
    case tag("call"): {
      std::vector<void *> addresses;
      addresses.reserve(operands.size());
      for (const Operand &operand : operands)
        addresses.push_back(frame + operand.constant);
      isAlive = call(*instruction.callee, addresses.data());
      break;
    }
    case tag("ld"):
    case tag("st"):
      transfer(instruction, registers);
      break;
    case tag("atom"): {
      if (!instruction.has(tag("cas")) || instruction.type.bits != 64)
        die("unknown instruction " + instruction.text);
      auto *word = reinterpret_cast<uint64_t *>(
          locate(getValue(operands[1], registers), 8, /*isWrite=*/true));
      uint64_t old = *word;
      if (old == getValue(operands[2], registers))
        *word = getValue(operands[3], registers);
      registers[operands[0].reg] = old;
      break;
    }
    default:
      if (operands.size() < 2)
        die("unknown instruction " + instruction.text);
      if (!operands[0].elements.empty() || !operands[1].elements.empty()) {
        repack(instruction, registers);
        break;
      }
      std::array<uint64_t, 4> values{};
      for (size_t i = 1; i < operands.size(); ++i)
        values.at(i - 1) = getValue(operands[i], registers);
      registers[operands[0].reg] = evaluate(instruction, values);
    }
  }

  // A function's first parameter may be its result.
  if (!function.isKernel && !function.parameters.empty())
    std::memcpy(parameters[0], frame, function.parameters[0].size);
  top = base;
  return isAlive;
}

void mock::launch(const Function &kernel, unsigned blocks, unsigned threads,
                  void **parameters, Operation &memory) {
  Thread thread(memory);
  thread.fixed[NumThreads] = threads;
  thread.fixed[NumBlocks] = blocks;
  for (uint64_t index = uint64_t{blocks} * threads; index-- > 0;) {
    thread.fixed[BlockId] = index / threads;
    thread.fixed[ThreadId] = index % threads;
    thread.call(kernel, parameters);
  }
}
