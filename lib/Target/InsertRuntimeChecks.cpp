//===- InsertRuntimeChecks.cpp - Errors instead of signals ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "Builders/Tensors.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/RuntimeVerifiableOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_INSERTRUNTIMECHECKS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using Predicate = arith::CmpIPredicate;

namespace {
/// Inserts the checks of one op before it.
class Checker {
public:
  Checker(Operation *op, RuntimeCalls &runtime)
      : op(op), runtime(runtime), builder(op), loc(op->getLoc()) {}

  void check();

private:
  void checkDivision(bool isSigned);
  void checkAllocation(memref::AllocOp alloc);
  void checkReshape(memref::ReshapeOp reshape);
  void checkExpansion(memref::ExpandShapeOp expand);
  void checkByUpstream(StringRef subject);

  Value compare(Predicate predicate, Value lhs, const APInt &rhs) {
    Value constant = arith::ConstantOp::create(
        builder, loc, builder.getIntegerAttr(lhs.getType(), rhs));
    return arith::CmpIOp::create(builder, loc, predicate, lhs, constant);
  }
  void require(Value condition, StringRef message) {
    cf::AssertOp::create(builder, loc, condition, message);
  }

  Operation *op;
  RuntimeCalls &runtime;
  OpBuilder builder;
  Location loc;
};

struct InsertRuntimeChecksPass
    : mw::impl::InsertRuntimeChecksBase<InsertRuntimeChecksPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    RuntimeCalls runtime(getOperation());
    for (Operation *op : ops)
      Checker(op, runtime).check();
    if (failed(runtime.getStatus()))
      signalPassFailure();
  }
};
} // namespace

/// Whether the verifier has seen all sizes that `op` works with.
static bool isStatic(Operation *op) {
  auto isStaticType = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return !shaped || shaped.hasStaticShape();
  };
  return llvm::all_of(op->getOperandTypes(), isStaticType) &&
         llvm::all_of(op->getResultTypes(), isStaticType);
}

void Checker::checkDivision(bool isSigned) {
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  Type type = divisor.getType();
  APInt known;
  if (!type.isIntOrIndex() || (matchPattern(divisor, m_ConstantInt(&known)) &&
                               !known.isZero() && !known.isAllOnes()))
    return;
  unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : type.getIntOrFloatBitWidth();
  require(compare(Predicate::ne, divisor, APInt::getZero(width)),
          "integer division by zero");
  if (!isSigned)
    return;
  Value isNotLowest =
      compare(Predicate::ne, dividend, APInt::getSignedMinValue(width));
  Value isNotMinusOne =
      compare(Predicate::ne, divisor, APInt::getAllOnes(width));
  require(arith::OrIOp::create(builder, loc, isNotLowest, isNotMinusOne),
          "integer division overflows");
}

/// The allocator would see a size that has wrapped round.
void Checker::checkAllocation(memref::AllocOp alloc) {
  int64_t maxElements = int64_t{1} << 48;
  for (int64_t extent : alloc.getType().getShape())
    maxElements /= std::max<int64_t>(extent, 1);
  Value room = buildIndex(builder, loc, maxElements);
  for (Value extent : alloc.getDynamicSizes()) {
    require(arith::CmpIOp::create(builder, loc, Predicate::ule, extent, room),
            "a tensor's extent is negative or too large");
    room = arith::DivUIOp::create(
        builder, loc, room,
        arith::MaxUIOp::create(builder, loc, extent,
                               buildIndex(builder, loc, 1)));
  }
}

void Checker::checkReshape(memref::ReshapeOp reshape) {
  auto type = dyn_cast<MemRefType>(reshape.getType());
  if (!type || !isa<MemRefType>(reshape.getSource().getType()))
    return;
  builder.setInsertionPointAfter(op);
  auto countElements = [&](Value buffer) {
    Value count = buildIndex(builder, loc, 1);
    for (OpFoldResult size : memref::getMixedSizes(builder, loc, buffer)) {
      Value extent = getValueOrCreateConstantIndexOp(builder, loc, size);
      require(compare(Predicate::sge, extent, APInt::getZero(64)),
              "a reshape has a negative extent");
      count = arith::MulIOp::create(builder, loc, count, extent);
    }
    return count;
  };
  Value before = countElements(reshape.getSource());
  Value after = countElements(reshape.getResult());
  require(arith::CmpIOp::create(builder, loc, Predicate::eq, before, after),
          "a reshape changes the number of elements");
}

/// Also replaces the op by the view that has been checked. Upstream's check and
/// lowering both ignore its sizes, and allow one dynamic extent in a group.
void Checker::checkExpansion(memref::ExpandShapeOp expand) {
  MemRefType type = expand.getResultType();
  auto source =
      memref::ExtractStridedMetadataOp::create(builder, loc, expand.getSrc());
  SmallVector<OpFoldResult> sizes = expand.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size());
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  auto prefer = [&](int64_t known, Value computed) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return builder.getIndexAttr(known);
    return computed;
  };
  for (auto [group, extent, stride] :
       llvm::zip_equal(expand.getReassociationIndices(), source.getSizes(),
                       source.getStrides())) {
    Value count = buildIndex(builder, loc, 1);
    for (int64_t dim : llvm::reverse(group)) {
      Value size = getValueOrCreateConstantIndexOp(builder, loc, sizes[dim]);
      sizes[dim] = prefer(type.getDimSize(dim), size);
      strides[dim] =
          prefer(knownStrides[dim],
                 builder.createOrFold<arith::MulIOp>(loc, stride, count));
      require(compare(Predicate::sge, size,
                      APInt::getZero(IndexType::kInternalStorageBitWidth)),
              "a tensor's extent is negative or too large");
      count = builder.createOrFold<arith::MulIOp>(loc, count, size);
    }
    require(arith::CmpIOp::create(builder, loc, Predicate::eq, count, extent),
            "shapes do not match: an expansion changes the number of elements");
  }
  expand.replaceAllUsesWith(memref::ReinterpretCastOp::create(
                                builder, loc, type, source.getBaseBuffer(),
                                prefer(knownOffset, source.getOffset()), sizes,
                                strides)
                                .getResult());
  expand.erase();
}

void Checker::checkByUpstream(StringRef subject) {
  if (auto verifiable = dyn_cast<RuntimeVerifiableOpInterface>(op))
    verifiable.generateRuntimeVerification(
        builder, loc, [&](Operation *, StringRef detail) {
          return (subject + ": " + detail).str();
        });
}

void Checker::check() {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](cf::AssertOp assertion) {
        assertion.setMsg(("assertion failed: " + assertion.getMsg()).str());
      })
      .Case<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
            arith::FloorDivSIOp, index::DivSOp, index::RemSOp,
            index::CeilDivSOp, index::FloorDivSOp>(
          [&](auto) { checkDivision(/*isSigned=*/true); })
      .Case<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp, index::DivUOp,
            index::RemUOp, index::CeilDivUOp>(
          [&](auto) { checkDivision(/*isSigned=*/false); })
      .Case<memref::LoadOp, memref::StoreOp, memref::DimOp>(
          [&](auto) { checkByUpstream("index out of range"); })
      .Case([&](memref::SubViewOp slice) {
        if (slice->getNumOperands() > 1 || !isStatic(op))
          checkByUpstream("slice out of range");
      })
      .Case([&](memref::ExpandShapeOp expand) {
        if (!isStatic(op))
          checkExpansion(expand);
      })
      .Case<memref::CastOp, memref::CopyOp, linalg::LinalgOp>([&](auto) {
        if (!isStatic(op))
          checkByUpstream("shapes do not match");
      })
      .Case([&](memref::AllocOp alloc) {
        if (!isStatic(op))
          checkAllocation(alloc);
      })
      .Case([&](memref::ReshapeOp reshape) {
        if (!isStatic(op))
          checkReshape(reshape);
      })
      .Case([&](scf::ForOp loop) {
        Value step = loop.getStep();
        if (!matchPattern(step, m_Constant()))
          require(arith::CmpIOp::create(
                      builder, loc,
                      loop.getUnsignedCmp() ? Predicate::ugt : Predicate::sgt,
                      step, buildZero(builder, loc, step.getType())),
                  "the step of a loop is not positive");
      })
      .Case<func::CallOp, func::CallIndirectOp>([&](auto) {
        Value hasRoom = runtime.call(builder, loc, "mwcpuHasStack",
                                     builder.getI32Type(), {});
        require(compare(Predicate::ne, hasRoom, APInt::getZero(32)),
                "calls are nested too deeply");
      });
}
