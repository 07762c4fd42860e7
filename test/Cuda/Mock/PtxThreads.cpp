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
#include <memory>
#include <span>

using namespace mock;

namespace {

class Thread {
public:
  Thread(Operation &memory, SharedMemory &shared)
      : memory(memory), shared(shared) {}

  void start(const Function &kernel, void *const *parameters, uint64_t block,
             uint64_t thread);
  /// Runs to the end, or past a collective instruction, which it returns.
  const Instruction *resume() { return run(bottom); }
  uint64_t *getRegisters() const { return bottom.registers; }

  std::array<uint64_t, NumFixedRegisters> fixed{};
  uint64_t numSteps = 0;

private:
  struct Frame {
    const Function *function;
    std::byte *variables;
    uint64_t *registers;
    size_t next = 0;
  };

  Frame enter(const Function &function, void *const *parameters);
  const Instruction *run(Frame &frame);
  void call(const Instruction &instruction, const Frame &caller);
  std::byte *locate(const Instruction &instruction, uint64_t address,
                    size_t size, bool isWrite);
  void transfer(const Instruction &instruction, uint64_t *registers);

  Operation &memory;
  SharedMemory &shared;
  /// Variables and registers of the calls in progress.
  static constexpr size_t stackSize = 1 << 15;
  std::unique_ptr<uint64_t[]> stack{new uint64_t[stackSize]};
  size_t top = 0;
  Frame bottom{};
  bool isAlive = false;
};

} // namespace

static uint64_t getValue(const Operand &operand, const uint64_t *registers) {
  return registers[operand.reg] + operand.constant;
}

std::byte *Thread::locate(const Instruction &instruction, uint64_t address,
                          size_t size, bool isWrite) {
  if (address % size != 0)
    die("a kernel uses a misaligned address");
  if (instruction.has(tag("shared")))
    return shared.access(address, size, isWrite, fixed[ThreadId]);
  if (address - reinterpret_cast<uint64_t>(stack.get()) < top * 8)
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
  std::byte *data = locate(
      instruction, getValue(instruction.operands[isWrite ? 0 : 1], registers),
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

Thread::Frame Thread::enter(const Function &function, void *const *parameters) {
  size_t base = top;
  top += function.frameSize / 8 + (function.numRegisters + 1) / 2 * 2;
  if (function.code.empty() || top > stackSize)
    die("a call has no callee or no stack");
  Frame frame{&function, reinterpret_cast<std::byte *>(&stack[base]),
              &stack[base + function.frameSize / 8]};
  std::ranges::copy(fixed, frame.registers);
  frame.registers[FrameAddress] = reinterpret_cast<uint64_t>(frame.variables);
  for (size_t i = 0; i < function.parameters.size(); ++i)
    std::memcpy(frame.variables + function.parameters[i].address, parameters[i],
                function.parameters[i].size);
  return frame;
}

void Thread::start(const Function &kernel, void *const *parameters,
                   uint64_t block, uint64_t thread) {
  fixed[BlockId] = block;
  fixed[ThreadId] = thread;
  top = numSteps = 0;
  isAlive = true;
  bottom = enter(kernel, parameters);
}

void Thread::call(const Instruction &instruction, const Frame &caller) {
  std::vector<void *> addresses;
  addresses.reserve(instruction.operands.size());
  for (const Operand &operand : instruction.operands)
    addresses.push_back(caller.variables + operand.constant);
  size_t base = top;
  Frame frame = enter(*instruction.callee, addresses.data());
  if (run(frame))
    die("threads wait for each other inside a call");
  // A function's first parameter may be its result.
  if (!addresses.empty())
    std::memcpy(addresses[0], frame.variables,
                frame.function->parameters[0].size);
  top = base;
}

const Instruction *Thread::run(Frame &frame) {
  const std::vector<Instruction> &code = frame.function->code;
  uint64_t *registers = frame.registers;
  while (isAlive && frame.next < code.size()) {
    const Instruction &instruction = code[frame.next++];
    const std::vector<Operand> &operands = instruction.operands;
    ++numSteps;
    if ((registers[instruction.guard] & 1) == instruction.skipsIf)
      continue;
    if (isCollective(instruction))
      return &instruction;
    switch (instruction.opcode) {
    case tag("bra"):
      frame.next = instruction.target;
      break;
    case tag("ret"):
      frame.next = code.size();
      break;
    case tag("exit"):
      isAlive = false;
      break;
    case tag("call"):
      call(instruction, frame);
      break;
    case tag("ld"):
    case tag("st"):
      transfer(instruction, registers);
      break;
    case tag("atom"): {
      if (!instruction.has(tag("cas")) || instruction.type.bits != 64)
        die("unknown instruction " + instruction.text);
      auto *word = reinterpret_cast<uint64_t *>(locate(
          instruction, getValue(operands[1], registers), 8, /*isWrite=*/true));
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
  return nullptr;
}

/// Runs a warp to its next barrier, and returns that, or null at its end.
static const Instruction *runWarp(std::span<Thread> warp,
                                  SharedMemory &shared) {
  while (true) {
    std::array<uint64_t *, warpSize> registers;
    const Instruction *next = nullptr;
    for (size_t lane = warpSize; lane-- > 0;) {
      const Instruction *own = warp[lane].resume();
      if (lane + 1 < warpSize && own != next)
        die("the threads of a warp do not stay together");
      next = own;
      registers[lane] = warp[lane].getRegisters();
    }
    if (!next || next->text.starts_with("bar"))
      return next;
    executeInWarp(*next, registers, shared, warp[0].fixed[ThreadId]);
  }
}

static void runBlock(std::span<Thread> block, SharedMemory &shared) {
  if (block.size() % warpSize != 0)
    die("threads cooperate in a warp that is not full");
  for (const Instruction *barrier = nullptr;; shared.passBarrier()) {
    for (size_t end = block.size(); end > 0; end -= warpSize) {
      const Instruction *own =
          runWarp(block.subspan(end - warpSize, warpSize), shared);
      if (end < block.size() && own != barrier)
        die("the warps of a block do not reach the same barrier");
      barrier = own;
    }
    if (!barrier)
      return;
  }
}

uint64_t mock::launch(const Function &kernel, unsigned blocks, unsigned threads,
                      void **parameters, Operation &memory) {
  SharedMemory shared;
  // Threads that never wait can take turns in one.
  std::vector<Thread> group;
  while (group.size() < (kernel.cooperates ? threads : 1)) {
    Thread &thread = group.emplace_back(memory, shared);
    thread.fixed[NumThreads] = threads;
    thread.fixed[NumBlocks] = blocks;
  }
  uint64_t longest = 0;
  for (uint64_t index = uint64_t{blocks} * threads; index > 0;) {
    for (size_t i = group.size(); i-- > 0;) {
      --index;
      group[i].start(kernel, parameters, index / threads, index % threads);
    }
    if (kernel.cooperates) {
      shared = {};
      runBlock(group, shared);
    } else {
      group.front().resume();
    }
    for (const Thread &thread : group)
      longest = std::max(longest, thread.numSteps);
  }
  return longest;
}
