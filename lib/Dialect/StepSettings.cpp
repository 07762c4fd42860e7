//===- StepSettings.cpp - How a training step is run ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/CostInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static constexpr std::array<StringLiteral, 4> recomputationNames = {
    "none", "selective", "full", "auto"};

std::optional<Recomputation> mw::parseRecomputation(StringRef name) {
  const auto *found = llvm::find(recomputationNames, name);
  if (found == recomputationNames.end())
    return std::nullopt;
  return static_cast<Recomputation>(found - recomputationNames.begin());
}

StringRef mw::getName(Recomputation recomputation) {
  return recomputationNames[llvm::to_underlying(recomputation)];
}

void StepSettings::setZeroStage(int64_t stage) {
  splitsState = stage >= 1;
  reducesOnce = stage <= 1;
  gathersOnce = stage <= 2;
  regather = stage == 3;
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

static Type widen(Type type, FloatType least) {
  return least && type.isFloat() &&
                 type.getIntOrFloatBitWidth() < least.getWidth()
             ? least
             : type;
}

/// The size of a tensor or scalar of `type`, had it elements of `element`.
static double getBytesAs(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return getElementBytes(element) * (tensor ? getVolume(tensor.getShape()) : 1);
}

Type StepSettings::getSumType(Type type) const {
  return widen(type, gradientType ? gradientType
                                  : Float32Type::get(type.getContext()));
}

/// The state, and the master weight if there is one.
static double getOptimizerBytes(const StepSettings &settings, Type type) {
  Type own = getElementTypeOrSelf(type);
  Type master = widen(own, settings.masterType);
  return getBytesAs(type, master) *
         (settings.optimizerState + (master != own ? 1 : 0));
}

double StepSettings::getStateBytes(Type type) const {
  Type sum = getSumType(getElementTypeOrSelf(type));
  return getOptimizerBytes(*this, type) +
         (callerAccumulates ? getBytesAs(type, sum) : 0);
}

double StepSettings::getUpdateBytes(Type type) const {
  if (optimizerState == 0 && !masterType)
    return 0;
  // All is read and written once, except the gradient, which is only read.
  return 2 * getOptimizerBytes(*this, type) +
         3 * getBytesAs(type, getElementTypeOrSelf(type));
}

//===----------------------------------------------------------------------===//
// The attribute
//===----------------------------------------------------------------------===//

/// Calls `visit` with the key and the field of each setting.
static void forEachSetting(auto &settings, auto visit) {
  visit("optimizer_state", settings.optimizerState);
  visit("master_weights", settings.masterType);
  visit("gradient_type", settings.gradientType);
  visit("accumulate", settings.callerAccumulates);
  visit("eager", settings.isEager);
  visit("model_flops", settings.modelFlops);
  visit("tokens", settings.numTokens);
  visit("split_state", settings.splitsState);
  visit("gather_once", settings.gathersOnce);
  visit("reduce_once", settings.reducesOnce);
  visit("regather", settings.regather);
  visit("recompute", settings.recompute);
  visit("memory_limit", settings.memoryLimit);
  visit("selective_segments", settings.numSelective);
  visit("full_segments", settings.numFull);
  visit("segments", settings.numSegments);
  visit("regathered_weights", settings.numRegathered);
}

static bool decode(Attribute attr, double &field) {
  auto number = dyn_cast<FloatAttr>(attr);
  field = number ? number.getValueAsDouble() : -1;
  return field >= 0 && std::isfinite(field);
}
static bool decode(Attribute attr, int64_t &field) {
  auto number = dyn_cast<IntegerAttr>(attr);
  field =
      number && number.getType().isSignlessInteger(64) ? number.getInt() : -1;
  return field >= 0;
}
static bool decode(Attribute attr, FloatType &field) {
  auto type = dyn_cast<TypeAttr>(attr);
  field = type ? dyn_cast<FloatType>(type.getValue()) : nullptr;
  return static_cast<bool>(field);
}
static bool decode(Attribute attr, bool &field) {
  auto flag = dyn_cast<BoolAttr>(attr);
  field = flag && flag.getValue();
  return static_cast<bool>(flag);
}
static bool decode(Attribute attr, Recomputation &field) {
  auto name = dyn_cast<StringAttr>(attr);
  std::optional<Recomputation> known =
      parseRecomputation(name ? name.getValue() : "");
  field = known.value_or(Recomputation::None);
  return known.has_value();
}
template <typename T>
static bool decode(Attribute attr, std::optional<T> &field) {
  return decode(attr, field.emplace());
}

static Attribute encode(Builder &builder, double field) {
  return builder.getF64FloatAttr(field);
}
static Attribute encode(Builder &builder, int64_t field) {
  return builder.getI64IntegerAttr(field);
}
static Attribute encode(Builder &, FloatType field) {
  return TypeAttr::get(field);
}
static Attribute encode(Builder &builder, bool field) {
  return builder.getBoolAttr(field);
}
static Attribute encode(Builder &builder, Recomputation field) {
  return builder.getStringAttr(getName(field));
}
template <typename T>
static Attribute encode(Builder &builder, std::optional<T> field) {
  return encode(builder, *field);
}

std::optional<StepSettings> StepSettings::read(Attribute attr) {
  auto entries = dyn_cast_or_null<DictionaryAttr>(attr);
  if (!entries)
    return std::nullopt;
  StepSettings settings;
  size_t numRead = 0;
  forEachSetting(settings, [&](StringRef key, auto &field) {
    if (Attribute entry = entries.get(key))
      numRead += decode(entry, field);
  });
  if (numRead != entries.size())
    return std::nullopt;
  return settings;
}

StepSettings StepSettings::get(Operation *function) {
  return read(function->getDiscardableAttr(attrName)).value_or(StepSettings());
}

void StepSettings::attachTo(Operation *function) const {
  Builder builder(function);
  NamedAttrList entries;
  forEachSetting(*this, [&]<typename T>(StringRef key, const T &field) {
    if (field != T())
      entries.set(key, encode(builder, field));
  });
  if (entries.empty())
    function->removeDiscardableAttr(attrName);
  else
    function->setDiscardableAttr(attrName,
                                 entries.getDictionary(builder.getContext()));
}
