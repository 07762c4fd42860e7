//===- PlanBuffers.cpp - One allocation for a function's buffers ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A buffer lives for an interval of the function's ops, in the order of the
// text. Two may share memory if their intervals are disjoint. That holds in
// loops too, since a planned buffer is made and freed in one block.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PLANBUFFERS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// A plan holds its memory throughout, even while buffers outside it peak. It
/// is used unless that raises the function's peak by more than this.
constexpr double maxWaste = 1.05;

namespace {
struct Buffer {
  /// It is live during the ops with these numbers, and those between.
  int64_t begin, end;
  int64_t bytes;
  memref::AllocOp alloc = nullptr;
  memref::DeallocOp dealloc = nullptr;
  int64_t offset = 0;
  /// Those with more are placed first.
  int64_t priority = bytes;
};

class Planner {
public:
  explicit Planner(ModuleOp module) : symbols(module) {}

  /// Plans `function` and its callees once, and returns the most that they
  /// hold.
  int64_t plan(func::FuncOp function);

private:
  void findBuffers(func::FuncOp function, std::vector<Buffer> &planned,
                   std::vector<Buffer> &others);

  SymbolTable symbols;
  DenseMap<Operation *, int64_t> peaks;
};

struct PlanBuffersPass : mw::impl::PlanBuffersBase<PlanBuffersPass> {
  void runOnOperation() override {
    Planner planner(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      planner.plan(function);
  }
};
} // namespace

/// Zero unless `type` is that of a buffer whose size is known and sane.
static int64_t getBytes(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.hasStaticShape() || !buffer.getLayout().isIdentity())
    return 0;
  Type element = buffer.getElementType();
  double bytes = 1;
  if (auto complex = dyn_cast<ComplexType>(element)) {
    element = complex.getElementType();
    bytes = 2;
  }
  if (!element.isIntOrIndexOrFloat())
    return 0;
  unsigned bits = element.isIndex() ? IndexType::kInternalStorageBitWidth
                                    : element.getIntOrFloatBitWidth();
  bytes *= llvm::bit_ceil(llvm::divideCeil(bits, 8U));
  for (int64_t extent : buffer.getShape())
    bytes *= static_cast<double>(extent);
  return bytes < 0x1p44 ? static_cast<int64_t>(bytes) : 0;
}

/// Whether `buffer` is freed, or may pass to a value that is no view of it.
static bool mayChangeHands(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    if (isa<memref::DeallocOp, RegionBranchTerminatorOpInterface,
            BranchOpInterface>(user))
      return true;
    return llvm::any_of(user->getResults(), [&](Value result) {
      return isa<BaseMemRefType>(result.getType()) &&
             (!isa<ViewLikeOpInterface>(user) || mayChangeHands(result));
    });
  });
}

void Planner::findBuffers(func::FuncOp function, std::vector<Buffer> &planned,
                          std::vector<Buffer> &others) {
  DenseMap<Operation *, int64_t> numbers;
  function.walk(
      [&](Operation *op) { numbers.try_emplace(op, numbers.size()); });
  function.walk([&](Operation *op) {
    int64_t number = numbers.at(op);
    if (auto call = dyn_cast<func::CallOp>(op))
      others.push_back({number, number,
                        plan(symbols.lookup<func::FuncOp>(call.getCallee()))});
    else if (!isa<memref::AllocOp>(op))
      return;

    auto alloc = dyn_cast<memref::AllocOp>(op);
    for (Value result : op->getResults()) {
      Buffer buffer{number + (alloc ? 0 : 1), numbers.at(op->getParentOp()),
                    getBytes(result.getType()), alloc};
      for (Operation *user : result.getUsers())
        if (isa<memref::DeallocOp>(user) &&
            user->getBlock() == op->getBlock()) {
          buffer.dealloc = cast<memref::DeallocOp>(user);
          buffer.end = numbers.at(user);
        }
      // The entry point's caller frees the one allocation of its results.
      bool isResult = function.getName() == entryPointName &&
                      function.getBody().hasOneBlock() &&
                      op->getParentOp() == function && !mayChangeHands(result);
      if (buffer.bytes > 0)
        (alloc && (buffer.dealloc || isResult) ? planned : others)
            .push_back(buffer);
    }
  });
}

static int64_t findPeak(ArrayRef<Buffer> first, ArrayRef<Buffer> second = {}) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (const Buffer &buffer : llvm::concat<const Buffer>(first, second)) {
    changes.emplace_back(buffer.begin, buffer.bytes);
    changes.emplace_back(buffer.end + 1, -buffer.bytes);
  }
  llvm::sort(changes);
  int64_t live = 0, peak = 0;
  for (int64_t change : llvm::make_second_range(changes))
    peak = std::max(peak, live += change);
  return peak;
}

/// Gives each of `buffers`, in their order, the lowest offset at which it meets
/// none before it. Returns the bytes that all take.
static int64_t place(MutableArrayRef<Buffer> buffers) {
  struct Taken {
    int64_t begin, end, from, to;
  };
  std::vector<Taken> byOffset;
  int64_t total = 0;
  for (Buffer &buffer : buffers) {
    // Vector loads need the lower bound, and cuBLAS prefers the upper.
    uint64_t alignment = std::clamp<uint64_t>(
        llvm::bit_floor<uint64_t>(buffer.bytes) / 64, 16, 256);
    buffer.offset = 0;
    for (const Taken &other : byOffset) {
      if (other.from >= buffer.offset + buffer.bytes)
        break;
      if (other.begin <= buffer.end && buffer.begin <= other.end &&
          other.to > buffer.offset)
        buffer.offset =
            static_cast<int64_t>(llvm::alignTo(other.to, alignment));
    }
    byOffset.insert(
        std::ranges::upper_bound(byOffset, buffer.offset, {}, &Taken::from),
        {buffer.begin, buffer.end, buffer.offset,
         buffer.offset + buffer.bytes});
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  return total;
}

/// Starts with the largest buffers. Those that stick out above `peak`, which no
/// plan can beat, then move up in the order for the next attempt.
static int64_t placeTightly(std::vector<Buffer> &buffers, int64_t peak) {
  constexpr int maxAttempts = 8;
  std::vector<Buffer> attempt = buffers;
  int64_t best = INT64_MAX;
  for (int count = 0; count < maxAttempts && best > peak + peak / 100;
       ++count) {
    std::ranges::sort(attempt, std::greater(), [](const Buffer &buffer) {
      return std::tuple(buffer.priority, buffer.end - buffer.begin,
                        buffer.begin);
    });
    if (int64_t bytes = place(attempt); bytes < best) {
      best = bytes;
      buffers = attempt;
    }
    for (Buffer &buffer : attempt)
      if (buffer.offset + buffer.bytes > peak)
        buffer.priority *= 3;
  }
  return best;
}

static void replaceByViews(func::FuncOp function, ArrayRef<Buffer> buffers,
                           int64_t bytes) {
  IRRewriter rewriter(function.getContext());
  rewriter.setInsertionPointToStart(&function.front());
  Value arena =
      memref::AllocOp::create(rewriter, function.getLoc(),
                              MemRefType::get(bytes, rewriter.getI8Type()));
  bool holdsResults = false;
  for (Buffer buffer : buffers) {
    holdsResults |= !buffer.dealloc;
    if (buffer.dealloc)
      rewriter.eraseOp(buffer.dealloc);
    rewriter.setInsertionPoint(buffer.alloc);
    rewriter.replaceOpWithNewOp<memref::ViewOp>(
        buffer.alloc, buffer.alloc.getType(), arena,
        buildIndex(rewriter, buffer.alloc.getLoc(), buffer.offset),
        /*sizes=*/ValueRange());
  }
  if (holdsResults)
    return;
  for (auto exit : function.getOps<func::ReturnOp>()) {
    rewriter.setInsertionPoint(exit);
    memref::DeallocOp::create(rewriter, exit.getLoc(), arena);
  }
}

int64_t Planner::plan(func::FuncOp function) {
  if (auto [known, isNew] = peaks.try_emplace(function, 0); !isNew)
    return known->second;
  std::vector<Buffer> planned, others;
  findBuffers(function, planned, others);
  int64_t peak = findPeak(planned, others);
  int64_t inside = findPeak(planned), outside = findPeak(others);
  if (planned.size() > 1 && static_cast<double>(inside + outside) <=
                                maxWaste * static_cast<double>(peak)) {
    int64_t bytes = placeTightly(planned, inside);
    replaceByViews(function, planned, bytes);
    peak = bytes + outside;
  }
  return peaks[function] = peak;
}
