//===- PtxWarps.cpp - What the threads of a warp do together --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The layouts are those of the PTX manual's sections on `ldmatrix`, and on the
// fragments of `mma.m16n8k16` with floating-point types.
//
//===----------------------------------------------------------------------===//

#include "Ptx.h"
#include "TensorIO/Half.h"

#include <bit>
#include <cstring>

using namespace mock;
using meshwright::runtime::BFloat16;
using meshwright::runtime::Float16;
using Registers = std::array<uint64_t *, warpSize>;

std::byte *SharedMemory::access(uint64_t address, size_t size, bool isWrite,
                                size_t thread) {
  constexpr size_t severalThreads = SIZE_MAX;
  if (size != sizeof(Chunk::bytes) || address % size != 0)
    die("shared memory is modelled only in aligned chunks of 16 bytes");
  Chunk &chunk = chunks[address];
  auto races = [&](const Access &other) {
    return other.epoch == epoch && other.thread != thread;
  };
  if (races(chunk.write) || (isWrite && races(chunk.read)))
    die("race: no barrier orders two accesses to shared memory");
  if (!isWrite && chunk.write.epoch == 0)
    die("a kernel reads shared memory that its block has not written");
  Access &last = isWrite ? chunk.write : chunk.read;
  last = {epoch, races(last) ? severalThreads : thread};
  return chunk.bytes.data();
}

static uint64_t getValue(const Operand &operand, const uint64_t *registers) {
  return registers[operand.reg] + operand.constant;
}

static void shuffle(const Instruction &instruction, const Registers &lanes) {
  const std::vector<Operand> &operands = instruction.operands;
  std::array<uint64_t, warpSize> values;
  for (size_t lane = 0; lane < warpSize; ++lane)
    values[lane] = getValue(operands[1], lanes[lane]);
  for (size_t lane = 0; lane < warpSize; ++lane)
    lanes[lane][operands[0].reg] =
        values.at(lane ^ getValue(operands[2], lanes[lane]));
}

/// Each eight lanes give the rows of one matrix of 8 by 8.
static void loadMatrices(const Instruction &instruction, const Registers &lanes,
                         SharedMemory &shared, size_t firstThread) {
  std::array<std::array<uint16_t, 8>, warpSize> rows;
  const std::vector<Operand> &targets = instruction.operands[0].elements;
  for (size_t lane = 0; lane < 8 * targets.size(); ++lane)
    std::memcpy(&rows[lane],
                shared.access(getValue(instruction.operands[1], lanes[lane]),
                              sizeof(rows[lane]), /*isWrite=*/false,
                              firstThread + lane),
                sizeof(rows[lane]));
  bool isTransposed = instruction.has(tag("trans"));
  for (size_t matrix = 0; matrix < targets.size(); ++matrix)
    for (size_t lane = 0; lane < warpSize; ++lane) {
      auto get = [&](size_t i) -> uint64_t {
        size_t row = lane / 4, column = lane % 4 * 2 + i;
        return isTransposed ? rows[8 * matrix + column][row]
                            : rows[8 * matrix + row][column];
      };
      lanes[lane][targets[matrix].reg] = get(0) | get(1) << 16;
    }
}

static void multiply(const Instruction &instruction, const Registers &lanes) {
  bool isBFloat = instruction.text.find("bf16") != std::string::npos;
  auto getBits = [&](size_t operand, size_t number, size_t lane) {
    return static_cast<uint32_t>(
        getValue(instruction.operands[operand].elements[number], lanes[lane]));
  };
  auto getHalf = [&](size_t operand, size_t i, size_t lane) {
    auto bits =
        static_cast<uint16_t>(getBits(operand, i / 2, lane) >> i % 2 * 16);
    return isBFloat ? float{std::bit_cast<BFloat16>(bits)}
                    : float{std::bit_cast<Float16>(bits)};
  };
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 8>, 16> b;
  for (size_t lane = 0; lane < warpSize; ++lane) {
    size_t group = lane / 4, pair = lane % 4 * 2;
    for (size_t i = 0; i < 8; ++i)
      a[group + (i % 4 < 2 ? 0 : 8)][pair + i % 2 + (i < 4 ? 0 : 8)] =
          getHalf(1, i, lane);
    for (size_t i = 0; i < 4; ++i)
      b[pair + i % 2 + (i < 2 ? 0 : 8)][group] = getHalf(2, i, lane);
  }
  for (size_t lane = 0; lane < warpSize; ++lane) {
    std::array<float, 4> sums;
    for (size_t i = 0; i < 4; ++i) {
      sums[i] = std::bit_cast<float>(getBits(3, i, lane));
      for (size_t k = 0; k < 16; ++k)
        sums[i] +=
            a[lane / 4 + (i < 2 ? 0 : 8)][k] * b[k][lane % 4 * 2 + i % 2];
    }
    for (size_t i = 0; i < 4; ++i)
      lanes[lane][instruction.operands[0].elements[i].reg] =
          std::bit_cast<uint32_t>(sums[i]);
  }
}

void mock::executeInWarp(const Instruction &instruction,
                         const Registers &registers, SharedMemory &shared,
                         size_t firstThread) {
  const std::string &text = instruction.text;
  if (text == "shfl.sync.bfly.b32")
    shuffle(instruction, registers);
  else if (text.starts_with("ldmatrix.sync.aligned.m8n8"))
    loadMatrices(instruction, registers, shared, firstThread);
  else if (text.starts_with("mma.sync.aligned.m16n8k16.row.col.f32"))
    multiply(instruction, registers);
  else
    die("unknown instruction " + text);
}
