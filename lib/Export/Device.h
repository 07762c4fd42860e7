//===- Device.h - One device among those of a mesh --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_EXPORT_DEVICE_H
#define MESHWRIGHT_LIB_EXPORT_DEVICE_H

#include "Builders/StableHlo.h"
#include "meshwright/Dialect/Ops.h"

#include <map>

namespace mlir::mw {

/// Builds the StableHLO by which a device finds its place and reaches others.
/// That lists all devices, so unlike the passes before, it grows with them.
class DeviceBuilder {
public:
  /// `numChannels` counts the collectives of the whole module.
  DeviceBuilder(hlo::Builder &builder, MeshOp mesh, int64_t &numChannels)
      : builder(builder), mesh(mesh), numChannels(numChannels) {}

  /// The device's position along `axes`.
  Value buildIndex(AxisSpan axes);

  /// Null for a collective that StableHLO lacks.
  Value buildCollective(CollectiveOpInterface op, Value input);

  /// The `input` of the device at `root`, on all devices along `axes`.
  Value buildBroadcast(Value input, AxisSpan axes, int64_t root);

  AxisList getAllAxes();

private:
  /// The axes that cut or join each dimension.
  using Dims = std::vector<AxisList>;

  Value buildAllReduce(Value input, AxisSpan axes, Combiner combiner);
  Value buildAllGather(Value input, const Dims &dims);
  Value buildLocalSlice(Value input, const Dims &dims, ArrayRef<int64_t> block);
  Value buildReduceScatter(Value input, const Dims &dims,
                           ArrayRef<int64_t> block, Combiner combiner);
  Value buildAllToAll(Value input, const Dims &joined, const Dims &cut,
                      ArrayRef<int64_t> shape);
  Value buildPermute(PermuteOp op, Value input);
  Value buildPending(Value input, AxisSpan axes, Combiner combiner,
                     int64_t root);

  Value stackBlocks(Value tensor, const Dims &dims);
  Value joinBlocks(Value stack, AxisSpan order, const Dims &dims);

  Operation *createCollective(StringRef name, Value input,
                              ArrayRef<int64_t> shape, AxisSpan axes,
                              ArrayRef<NamedAttribute> attrs,
                              std::optional<Combiner> combiner = std::nullopt);
  NamedAttribute getNewChannel();

  hlo::Builder &builder;
  MeshOp mesh;
  int64_t &numChannels;
  std::map<AxisList, Attribute> groups;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_EXPORT_DEVICE_H
