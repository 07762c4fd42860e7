//===- Program.h - A compiled program ---------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_PROGRAM_H
#define MESHWRIGHT_LIB_LAUNCHER_PROGRAM_H

#include "Launcher/Holders.h"
#include "meshwright/Runtime/Launch.h"
#include "meshwright/Runtime/Shards.h"

namespace meshwright::execution {

/// An argument or result of a program, as a whole tensor.
struct Port {
  /// The key in a tensor file.
  std::string name;
  runtime::ElementType type;
  /// May hold `dynamicExtent`.
  Shape shape;
  Layout layout;
  /// Passed by value. Outside the program it is a tensor of rank 0.
  bool isScalar = false;
  /// Where the source declares it, for messages.
  std::string site = {};
  Chunks chunks = {};
  /// A typical extent for each dynamic dimension, or nothing.
  Shape sizeHint = {};
  /// The other devices pass and return null.
  Holders holders = {};

  /// Whether `device` has a shard that no device before it has.
  bool hasOwnShard(const Mesh &mesh, int64_t device) const;
  /// Whether a value may have the shape `actual`.
  bool allows(ShapeSpan actual) const;
  /// Fails unless each dynamic dimension of such a value can be split evenly.
  Status checkDivides(ShapeSpan actual) const;
  /// The shape of the value of which each device has a `tile`.
  Shape getWholeShape(ShapeSpan tile) const;
};

/// All that must be known of a compiled function to run it.
struct Signature {
  Mesh mesh;
  std::vector<Port> arguments;
  std::vector<Port> results;
};

/// See `mw-add-entry-point` for the layout of the words.
using EntryPoint = void(const int64_t *arguments, int64_t *results);

struct Function {
  Signature signature;
  /// Null until the code is loaded.
  EntryPoint *entry = nullptr;
  /// The shared library in the program's folder, if it is compiled ahead of
  /// time.
  std::string library;
};

/// What every device runs: `main` once, or in turn with `update`.
struct Program {
  Function main;

  /// If so, `main` returns the loss and then a gradient for each parameter.
  /// It does not write to its arguments. Parameters and state have static
  /// shapes.
  bool trains = false;
  /// The arguments of `main` that are parameters, in order.
  std::vector<size_t> parameters;
  /// Takes the parameters, their gradients and the state, and returns the new
  /// parameters and state, each in the layout that it came in, and perhaps in
  /// the same memory. Without it, every step computes the same gradients.
  std::optional<Function> update;
  /// Whether `main` is known to return a gradient for each parameter after the
  /// loss, as it does in training.
  bool returnsGradients = false;

  const Mesh &getMesh() const { return main.signature.mesh; }
  std::span<const Port> getState() const;
  /// What a run starts from: the arguments of `main`, then the state.
  std::vector<Port> getInputs() const;
  /// What it ends with. For training, that is the parameters and then the
  /// state, or the gradients if there is no update.
  std::vector<Port> getResults() const;
};

/// The key of every step's loss in the output of training.
constexpr std::string_view lossesName = "losses";

enum class Target : uint8_t { Cpu, Cuda };

/// A sharded program, and what a run needs beside it.
struct Bundle {
  Target target = Target::Cpu;
  Program program;
  /// The same for one CPU, if it was compiled for checking.
  std::optional<Program> reference;
  /// Whether the source was one device's program, which has a reference only
  /// if the user gives one.
  bool wasPartitioned = false;
  /// The relative difference that a check allows by default.
  double tolerance = 0;
  /// The default number of steps of training.
  int64_t steps = 0;

  /// Tells programs apart, wherever their sources lay.
  std::string fingerprint;
  /// Where the source has its mesh, and its first collective if any.
  std::string meshSite, firstSite;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_PROGRAM_H
