//===- Limits.cpp - The largest programs that are accepted ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Limits.h"
#include "mlir/Analysis/CallGraph.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::limits;

llvm::Error limits::checkText(llvm::MemoryBufferRef source) {
  if (isBytecode(source))
    return llvm::Error::success();
  StringRef text = source.getBuffer();
  auto refuse = [&](size_t offset, const Twine &problem) {
    StringRef before = text.take_front(offset);
    return llvm::createStringError(llvm::formatv(
        "{0}:{1}:{2}: {3}, which is the limit", source.getBufferIdentifier(),
        before.count('\n') + 1, offset - before.rfind('\n'), problem.str()));
  };
  unsigned depth = 0;
  uint64_t number = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.drop_front(i);
    if (rest.starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (rest.front() == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\';
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++i;
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth -= depth > 0;
    } else if (StringRef("([{<").contains(rest.front()) &&
               ++depth > maxNesting) {
      return refuse(i, "brackets are nested more than " + Twine(maxNesting) +
                           " deep");
    } else if (rest.consume_front("#") && !rest.consumeInteger(10, number) &&
               number > maxResultNumber) {
      return refuse(i,
                    "a result's number is more than " + Twine(maxResultNumber));
    }
  }
  return llvm::Error::success();
}

static LogicalResult checkType(Type type, Location loc) {
  if (type.isInteger() && type.getIntOrFloatBitWidth() > maxIntegerWidth)
    return emitError(loc) << type << " has more than " << maxIntegerWidth
                          << " bits, which is the limit";
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return success();
  if (shaped.getRank() > maxRank)
    return emitError(loc) << "a type has more than " << maxRank
                          << " dimensions, which is the limit";
  // Zeros are left out, since strides and loops still multiply the others.
  uint64_t count = 1;
  for (int64_t extent : shaped.getShape())
    count =
        llvm::SaturatingMultiply<uint64_t>(count, std::max<int64_t>(extent, 1));
  if (count > uint64_t{1} << maxElementsLog2)
    return emitError(loc) << type << " has more than 2^" << maxElementsLog2
                          << " elements, which is the limit";
  return success();
}

namespace {
/// Visits each distinct attribute and type once, however often it is shared.
class Checker {
public:
  explicit Checker(MLIRContext *context) : loc(UnknownLoc::get(context)) {}

  LogicalResult check(Operation *op, unsigned regionDepth);

private:
  struct Size {
    unsigned depth = 1;
    uint64_t parts = 1;
  };

  template <typename T>
  FailureOr<Size> measure(T element, unsigned depth = 1);
  LogicalResult moveTo(Location next);

  /// Where a fault is reported. It is known not to be at fault itself.
  Location loc;
  DenseMap<const void *, Size> sizes;
};
} // namespace

template <typename T>
FailureOr<Checker::Size> Checker::measure(T element, unsigned depth) {
  auto known = sizes.find(element.getAsOpaquePointer());
  Size size = known == sizes.end() ? Size() : known->second;
  if (depth + size.depth - 1 > maxNesting)
    return emitError(loc) << "attributes, types or locations are nested more "
                             "than "
                          << maxNesting << " deep, which is the limit";
  if (known != sizes.end())
    return size;
  // A recursive type comes back to itself.
  sizes[element.getAsOpaquePointer()] = size;

  bool isValid = true;
  auto add = [&](auto part) {
    if (!isValid)
      return;
    FailureOr<Size> inner = measure(part, depth + 1);
    isValid = succeeded(inner);
    if (isValid)
      size = {std::max(size.depth, inner->depth + 1),
              size.parts + inner->parts};
  };
  element.walkImmediateSubElements(add, add);
  if (!isValid)
    return failure();
  if constexpr (std::is_same_v<T, Type>) {
    if (failed(checkType(element, loc)))
      return failure();
  } else if (isa<LocationAttr>(element)) {
    // Locations are printed with aliases.
    size.parts = 1;
  }
  if (size.parts > maxAttributeParts)
    return emitError(loc) << "an attribute or a type has more than "
                          << maxAttributeParts << " parts, which is the limit";
  return sizes[element.getAsOpaquePointer()] = size;
}

LogicalResult Checker::moveTo(Location next) {
  if (failed(measure<Attribute>(next)))
    return failure();
  loc = next;
  return success();
}

LogicalResult Checker::check(Operation *op, unsigned regionDepth) {
  if (failed(moveTo(op->getLoc())))
    return failure();
  if (regionDepth > maxRegionDepth)
    return emitError(loc) << "regions are nested more than " << maxRegionDepth
                          << " deep, which is the limit";
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      for (BlockArgument argument : block.getArguments())
        if (failed(moveTo(argument.getLoc())) ||
            failed(measure(argument.getType())))
          return failure();
      for (Operation &nested : block)
        if (failed(check(&nested, regionDepth + 1)))
          return failure();
    }
  }
  loc = op->getLoc();
  for (Type type : op->getResultTypes())
    if (failed(measure(type)))
      return failure();
  return measure<Attribute>(op->getAttrDictionary());
}

LogicalResult limits::checkStructure(Operation *root) {
  return Checker(root->getContext()).check(root, 0);
}

namespace {
/// A region with its calls inlined.
struct InlinedSize {
  uint64_t numOps = 0;
  unsigned regionDepth = 0, loopDepth = 0;
};
} // namespace

static bool isTensorLoop(Operation *op) {
  return isa<LoopLikeOpInterface>(op) &&
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

/// Says which limit `op` passes, if it has brought the program to these sizes.
static LogicalResult checkSizeAt(Operation *op, const InlinedSize &size,
                                 uint64_t numAdded) {
  if (numAdded > maxInlinedOps)
    return emitError(op->getLoc())
           << "inlining the calls up to this one adds more than "
           << maxInlinedOps
           << " ops, which is the limit; repeat code with a loop instead";
  if (size.regionDepth > maxRegionDepth)
    return emitError(op->getLoc())
           << "calls and regions are nested more than " << maxRegionDepth
           << " deep, which is the limit";
  if (size.loopDepth > maxLoopDepth)
    return emitError(op->getLoc())
           << "loops that carry tensors are nested more than " << maxLoopDepth
           << " deep, which is the limit";
  return success();
}

LogicalResult limits::checkInlined(Operation *root) {
  const CallGraph graph(root);
  SymbolTableCollection symbols;
  DenseMap<const CallGraphNode *, InlinedSize> sizes;
  uint64_t numAdded = 0;
  // Callees come first.
  for (auto scc = llvm::scc_begin(&graph); !scc.isAtEnd(); ++scc) {
    for (const CallGraphNode *node : *scc) {
      if (node->isExternal())
        continue;
      Region *body = node->getCallableRegion();
      InlinedSize size;
      WalkResult result = body->walk([&](Operation *op) -> WalkResult {
        InlinedSize inner;
        if (auto call = dyn_cast<CallOpInterface>(op))
          inner = sizes.lookup(graph.resolveCallable(call, symbols));
        for (Operation *outer = op; outer != body->getParentOp();
             outer = outer->getParentOp()) {
          ++inner.regionDepth;
          inner.loopDepth += isTensorLoop(outer);
        }
        numAdded += inner.numOps;
        size = {size.numOps + 1 + inner.numOps,
                std::max(size.regionDepth, inner.regionDepth),
                std::max(size.loopDepth, inner.loopDepth)};
        return checkSizeAt(op, size, numAdded);
      });
      if (result.wasInterrupted())
        return failure();
      if (!scc.hasCycle())
        sizes[node] = size;
    }
  }
  return success();
}
