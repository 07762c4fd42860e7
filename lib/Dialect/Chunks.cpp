//===- Chunks.cpp - Fused dimensions in a signature -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Chunks.h"

using namespace mlir;
using namespace mlir::mw;

static std::optional<int64_t> getCount(Attribute attr) {
  auto integer = dyn_cast_or_null<IntegerAttr>(attr);
  if (!integer || !integer.getType().isSignlessInteger(64) ||
      integer.getInt() < 0)
    return std::nullopt;
  return integer.getInt();
}

std::optional<ChunksInfo> ChunksInfo::find(DictionaryAttr attrs) {
  auto fields = attrs ? attrs.getAs<DictionaryAttr>(chunksAttrName) : nullptr;
  if (!fields)
    return std::nullopt;
  std::optional<int64_t> dim = getCount(fields.get("dim"));
  std::optional<size_t> index = getCount(fields.get("index"));
  auto sizes = fields.getAs<ArrayAttr>("sizes");
  if (!dim || !sizes || sizes.empty() || fields.size() != (index ? 3 : 2))
    return std::nullopt;
  ChunksInfo info{{static_cast<size_t>(*dim), {}}, index};
  for (Attribute attr : sizes) {
    std::optional<int64_t> size = getCount(attr);
    if (!size)
      return std::nullopt;
    info.chunks.sizes.push_back(*size);
  }
  return info;
}

DictionaryAttr ChunksInfo::getAttr(MLIRContext *context) const {
  Builder builder(context);
  NamedAttrList fields;
  fields.set("dim", builder.getI64IntegerAttr(chunks.dim));
  fields.set("sizes", builder.getI64ArrayAttr(chunks.sizes));
  if (index)
    fields.set("index", builder.getI64IntegerAttr(*index));
  return fields.getDictionary(context);
}

Chunks mw::getChunks(DictionaryAttr attrs) {
  std::optional<ChunksInfo> info = ChunksInfo::find(attrs);
  return info && !info->index ? info->chunks : Chunks();
}

Chunks mw::getArgumentChunks(FunctionOpInterface function, unsigned index) {
  return getChunks(function.getArgAttrDict(index));
}

Chunks mw::getResultChunks(FunctionOpInterface function, unsigned index) {
  return getChunks(function.getResultAttrDict(index));
}

RankedTensorType mw::withExtent(RankedTensorType type, size_t dim,
                                int64_t extent) {
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  return type.clone(shape);
}

Type mw::getLocalType(Type type, const Layout &layout, const Chunks &chunks) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type;
  return tensor.clone(
      meshwright::getLocalShape(tensor.getShape(), layout, chunks));
}

/// The type of entry `index` as a whole tensor, with all of its chunks; null if
/// it has none that fits `info`.
static RankedTensorType getFusedType(ArrayAttr attrs, ArrayRef<Type> types,
                                     unsigned index, const ChunksInfo &info) {
  auto global = cast<DictionaryAttr>(attrs[index])
                    .getAs<TypeAttr>(MWDialect::globalTypeAttrName);
  auto type =
      dyn_cast<RankedTensorType>(global ? global.getValue() : types[index]);
  if (!type || !info.index)
    return type;
  const auto &[dim, sizes] = info.chunks;
  if (dim >= type.getShape().size() || *info.index >= sizes.size() ||
      type.getDimSize(dim) != sizes[*info.index])
    return nullptr;
  int64_t extent = 0;
  for (int64_t size : sizes)
    if (llvm::AddOverflow(extent, size, extent))
      return nullptr;
  return withExtent(type, dim, extent);
}

LogicalResult mw::verifyChunks(FunctionOpInterface function, ArrayAttr attrs,
                               ArrayRef<Type> types, unsigned index,
                               function_ref<InFlightDiagnostic()> emitSubject) {
  auto emitError = [&] {
    return emitSubject() << "'" << chunksAttrName << "' ";
  };
  auto own = cast<DictionaryAttr>(attrs[index]);
  std::optional<ChunksInfo> info = ChunksInfo::find(own);
  if (!info)
    return emitError() << "must be like {dim = 1, sizes = [64, 64, 64]}, not "
                       << own.get(chunksAttrName);
  if (function->hasAttr(MWDialect::partitionedAttrName) &&
      !own.contains(MWDialect::globalTypeAttrName))
    return emitError() << "needs '" << MWDialect::globalTypeAttrName
                       << "' beside it in a partitioned function";
  RankedTensorType type = getFusedType(attrs, types, index, *info);
  if (!type)
    return emitError() << (info->index ? "names no chunk of this size"
                                       : "needs a ranked tensor");
  if (meshwright::Status status = checkChunks(info->chunks, type.getShape());
      !status)
    return emitError() << "does not fit " << type << ": "
                       << status.getError().message;
  if (!info->index)
    return success();

  // Below zero, the position wraps around and is out of range too.
  for (size_t chunk = 0; chunk < info->chunks.sizes.size(); ++chunk) {
    size_t position = index - *info->index + chunk;
    auto other = position < attrs.size()
                     ? dyn_cast<DictionaryAttr>(attrs[position])
                     : nullptr;
    ChunksInfo expected{info->chunks, chunk};
    if (ChunksInfo::find(other) != expected ||
        getFusedType(attrs, types, position, expected) != type ||
        other.get(MWDialect::paramAttrName) !=
            own.get(MWDialect::paramAttrName))
      return emitError() << "has an index, so all chunks must be consecutive "
                            "and alike, but chunk "
                         << chunk << " is not";
  }
  return success();
}
