//===- LowerStages.cpp - A pipeline as calls to NCCL ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A rank's `mw.pipeline` becomes an interpreter of the table in Commands.h:
//
//   for (command = mwrtGetCommands(...); command->code >= 0; ++command)
//     switch (command->code) {
//     case receive for stage 1:  allocate, ncclRecv, and keep in command->slot
//     case forward of stage 1:   call with what the slot has; keep the results
//     ...
//
// A *slot* has the descriptors of what a stage holds for one micro-batch.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LowerStages.h"
#include "Builders/Tensors.h"
#include "Builders/WordCursor.h"
#include "Dialect/StageSettings.h"
#include "meshwright-c/Commands.h"
#include "meshwright-c/Nccl.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Builds the calls that move buffers between ranks.
struct Messenger {
  void setSite(OpBuilder &builder, Location loc, const Twine &what) const {
    runtime.call(
        builder, loc, "mwrtSetSite", Type(),
        runtime.getString(builder, loc, what + " at " + describeLocation(loc)));
  }

  /// Nothing is reduced, so every type travels as bytes.
  void enqueue(OpBuilder &builder, Location loc, StringRef name, Value buffer,
               int64_t peer) const {
    auto type = cast<MemRefType>(buffer.getType());
    auto elementBytes = static_cast<int64_t>(llvm::PowerOf2Ceil(
        static_cast<uint64_t>(getElementBytes(type.getElementType()))));
    if (type.getNumElements() == 0)
      return;
    callNccl(builder, loc, runtime, name,
             {buildDataPointer(builder, loc, buffer, elementBytes),
              buildI64(builder, loc, type.getNumElements() * elementBytes),
              buildI32(builder, loc, MwNcclUint8),
              buildI32(builder, loc, static_cast<int32_t>(peer)),
              state.getCommunicator(group), state.getStream()});
  }

  DeviceState &state;
  RuntimeCalls &runtime;
  Group group;
};
} // namespace

/// A switch with a case for each of `codes`. The default is the last.
static scf::IndexSwitchOp
buildSwitch(OpBuilder &builder, Location loc, Value code, TypeRange types,
            ArrayRef<int64_t> codes,
            function_ref<SmallVector<Value>(size_t)> buildCase) {
  auto branch = scf::IndexSwitchOp::create(builder, loc, types, code,
                                           codes.drop_back(), codes.size() - 1);
  OpBuilder::InsertionGuard guard(builder);
  for (size_t index : llvm::seq(codes.size())) {
    builder.createBlock(index + 1 == codes.size()
                            ? &branch.getDefaultRegion()
                            : &branch.getCaseRegions()[index]);
    scf::YieldOp::create(builder, loc, buildCase(index));
  }
  return branch;
}

//===----------------------------------------------------------------------===//
// mw.dispatch
//===----------------------------------------------------------------------===//

/// Zero, or a buffer with null pointers.
static Value buildAbsent(OpBuilder &builder, Location loc, Type type) {
  if (!isa<MemRefType>(type))
    return buildZero(builder, loc, type);
  Value descriptor = LLVM::ZeroOp::create(
      builder, loc, LLVMTypeConverter(builder.getContext()).convertType(type));
  return UnrealizedConversionCastOp::create(builder, loc, type, descriptor)
      .getResult(0);
}

static void lower(DispatchOp dispatch) {
  OpBuilder builder(dispatch);
  Location loc = dispatch.getLoc();
  auto function = cast<FunctionOpInterface>(dispatch->getParentOp());
  DenseMap<Type, Value> absent;
  for (Type type : dispatch.getResultTypes())
    if (!absent.contains(type))
      absent[type] = buildAbsent(builder, loc, type);

  auto buildCall = [&](size_t rank) {
    auto isHeld = [&](ArrayRef<int64_t> ranks) {
      return llvm::is_contained(ranks, static_cast<int64_t>(rank));
    };
    SmallVector<Value> arguments, results;
    for (auto [index, input] : llvm::enumerate(dispatch.getInputs()))
      if (isHeld(getArgumentRanks(function, index)))
        arguments.push_back(input);
    FunctionOpInterface callee = dispatch.getCallee(static_cast<int64_t>(rank));
    auto call = func::CallOp::create(builder, loc, callee.getName(),
                                     callee.getResultTypes(), arguments);
    unsigned next = 0;
    for (auto [index, type] : llvm::enumerate(dispatch.getResultTypes()))
      results.push_back(isHeld(getResultRanks(function, index))
                            ? call.getResult(next++)
                            : absent.at(type));
    return results;
  };
  auto [mesh, axes] = getStageGroup(dispatch);
  Value rank = AxisIndexOp::create(builder, loc, builder.getIndexType(),
                                   mesh.getSymbolRef(), axes);
  dispatch->replaceAllUsesWith(
      buildSwitch(builder, loc, rank, dispatch.getResultTypes(),
                  llvm::to_vector(llvm::seq(std::ssize(dispatch.getCallees()))),
                  buildCall));
  dispatch.erase();
}

//===----------------------------------------------------------------------===//
// mw.pipeline
//===----------------------------------------------------------------------===//

namespace {
class PipelineLowering {
public:
  PipelineLowering(PipelineOp op, const Messenger &messenger);

  void run();

private:
  /// Where a slot has the messages of a pass, in words.
  struct Messages {
    int32_t received, sent;
  };
  /// What the loop has read of the current `MwrtCommand`.
  struct Command {
    Value microbatch, slot, readerSlot;
  };
  struct Case {
    int64_t code;
    std::function<void()> build;
  };

  int32_t reserve(int64_t stage, TypeRange types);
  WordCursor getCursor(Value slot, int32_t offset);
  SmallVector<Value> read(int32_t offset, TypeRange types);
  void write(Value slot, int32_t offset, ValueRange values);
  void free(Location at, ValueRange values);

  /// The rank of the stage `distance` further along the way of the messages of
  /// `pass`, unless that is this rank or there is none.
  std::optional<int64_t> getPeer(PassOp pass, int32_t distance) const;
  PassOp findReader(PassOp pass);
  void buildPass(PassOp pass);
  void addCases(PassOp pass);
  void addGroupCases();
  Value buildCommands();

  PipelineOp op;
  const Messenger &messenger;
  OpBuilder builder;
  Location loc;
  Type pointer;
  StageSettings settings;
  std::shared_ptr<const pipeline::Schedule> schedule;
  /// The words that each stage's slot has so far.
  DenseMap<int64_t, int32_t> slotWords;
  DenseMap<Operation *, Messages> messages;
  DenseMap<Value, int32_t> offsets;
  Command command;
  SmallVector<Case> cases;
};
} // namespace

PipelineLowering::PipelineLowering(PipelineOp op, const Messenger &messenger)
    : op(op), messenger(messenger), builder(op), loc(op.getLoc()),
      pointer(builder.getType<LLVM::LLVMPointerType>()),
      settings(*StageSettings::get(op)), schedule(settings.getSchedule()) {
  for (PassOp pass : op.getPasses()) {
    auto stage = static_cast<int64_t>(pass.getStage());
    messages[pass] = {reserve(stage, pass.getReceivedTypes()),
                      reserve(stage, pass.getSentTypes())};
    for (Value result : pass.getResults())
      offsets[result] = reserve(stage, result.getType());
  }
}

int32_t PipelineLowering::reserve(int64_t stage, TypeRange types) {
  // A descriptor has two pointers and an offset, and no scalar is larger.
  constexpr int64_t fixedWords = 3;
  int32_t &size = slotWords[stage], offset = size;
  for (Type type : types) {
    auto buffer = dyn_cast<MemRefType>(type);
    size +=
        static_cast<int32_t>(fixedWords + (buffer ? 2 * buffer.getRank() : 0));
  }
  return offset;
}

WordCursor PipelineLowering::getCursor(Value slot, int32_t offset) {
  return {builder,
          LLVM::GEPOp::create(builder, loc, pointer, builder.getI64Type(), slot,
                              LLVM::GEPArg(offset))};
}

SmallVector<Value> PipelineLowering::read(int32_t offset, TypeRange types) {
  WordCursor cursor = getCursor(command.slot, offset);
  return llvm::map_to_vector(types,
                             [&](Type type) { return cursor.read(type); });
}

void PipelineLowering::write(Value slot, int32_t offset, ValueRange values) {
  WordCursor cursor = getCursor(slot, offset);
  for (Value value : values)
    cursor.write(value);
}

void PipelineLowering::free(Location at, ValueRange values) {
  for (Value value : values)
    if (isa<MemRefType>(value.getType()))
      memref::DeallocOp::create(builder, at, value);
}

static int32_t getNeighbour(PassOp pass, int32_t distance) {
  return static_cast<int32_t>(pass.getStage()) +
         (pass.getKind() == PassKind::Forward ? distance : -distance);
}

std::optional<int64_t> PipelineLowering::getPeer(PassOp pass,
                                                 int32_t distance) const {
  int32_t other = getNeighbour(pass, distance);
  if (pass.getKind() == PassKind::WeightGradient || other < 0 ||
      other >= schedule->getNumStages() ||
      schedule->getRankOf(other) == schedule->getRankOf(getNeighbour(pass, 0)))
    return std::nullopt;
  return schedule->getRankOf(other);
}

/// The pass of this rank that receives the message of `pass`, or null.
PassOp PipelineLowering::findReader(PassOp pass) {
  for (PassOp other : op.getPasses())
    if (pass->isBeforeInBlock(other) &&
        getNeighbour(other, 0) == getNeighbour(pass, 1) &&
        (other.getKind() == PassKind::Forward) ==
            (pass.getKind() == PassKind::Forward))
      return other;
  return nullptr;
}

void PipelineLowering::buildPass(PassOp pass) {
  SmallVector<Value> arguments =
      read(messages.at(pass).received, pass.getReceivedTypes());
  SmallVector<Value> spent = arguments;
  for (Value input : pass.getInputs()) {
    auto offset = offsets.find(input);
    if (offset == offsets.end()) {
      arguments.push_back(input == op.getMicrobatch() ? command.microbatch
                                                      : input);
      continue;
    }
    arguments.push_back(read(offset->second, input.getType()).front());
    if (llvm::none_of(input.getUsers(), [&](Operation *user) {
          return pass->isBeforeInBlock(user);
        }))
      spent.push_back(arguments.back());
  }
  ValueRange results =
      func::CallOp::create(builder, pass.getLoc(), pass.getCalleeAttr(),
                           pass.getFunction().getResultTypes(), arguments)
          .getResults();
  free(pass.getLoc(), spent);

  ValueRange sent = results.take_front(pass.getNumSent());
  if (getPeer(pass, 1))
    write(command.slot, messages.at(pass).sent, sent);
  else if (PassOp reader = sent.empty() ? nullptr : findReader(pass))
    write(command.readerSlot, messages.at(reader).received, sent);
  for (auto [kept, result] :
       llvm::zip_equal(pass.getResults(), results.drop_front(sent.size()))) {
    if (kept.use_empty())
      free(pass.getLoc(), result);
    else
      write(command.slot, offsets.at(kept), result);
  }
}

void PipelineLowering::addCases(PassOp pass) {
  auto add = [&](int64_t kind, std::function<void()> build) {
    cases.push_back({(getNeighbour(pass, 0) * MwrtNumCommandKinds) + kind,
                     std::move(build)});
  };
  add(llvm::to_underlying(pass.getKind()), [=, this] { buildPass(pass); });
  // A schedule may run a stage's two gradients apart, and also together.
  if (pass.getKind() == PassKind::InputGradient &&
      schedule->runs(getNeighbour(pass, 0), pipeline::ActionKind::Backward))
    add(MwrtBackward, [=, this] {
      buildPass(pass);
      buildPass(cast<PassOp>(pass->getNextNode()));
    });

  bool isForward = pass.getKind() == PassKind::Forward;
  Location at = pass.getLoc();
  std::string name = ("the " + stringifyPassKind(pass.getKind()) +
                      " pass of stage " + Twine(pass.getStage()))
                         .str();
  if (std::optional<int64_t> peer = getPeer(pass, -1))
    add(isForward ? MwrtReceiveForward : MwrtReceiveBackward,
        [=, this]() mutable {
          auto buffers =
              llvm::map_to_vector(pass.getReceivedTypes(), [&](Type type) {
                return Value(memref::AllocOp::create(builder, at,
                                                     cast<MemRefType>(type)));
              });
          write(command.slot, messages.at(pass).received, buffers);
          messenger.setSite(builder, at, "the input of " + name);
          for (Value buffer : buffers)
            messenger.enqueue(builder, at, "ncclRecv", buffer, *peer);
        });
  if (std::optional<int64_t> peer = getPeer(pass, 1)) {
    auto readSent = [=, this] {
      return read(messages.at(pass).sent, PassOp(pass).getSentTypes());
    };
    add(isForward ? MwrtSendForward : MwrtSendBackward, [=, this] {
      messenger.setSite(builder, at, "the output of " + name);
      for (Value buffer : readSent())
        messenger.enqueue(builder, at, "ncclSend", buffer, *peer);
    });
    add(isForward ? MwrtReleaseForward : MwrtReleaseBackward,
        [=, this] { free(at, readSent()); });
  }
}

void PipelineLowering::addGroupCases() {
  RuntimeCalls &runtime = messenger.runtime;
  Value stream = messenger.state.getStream();
  Type ticket = builder.getI64Type();
  cases.push_back({MwrtGroupStart, [this, &runtime] {
                     callNccl(builder, loc, runtime, "ncclGroupStart");
                   }});
  cases.push_back(
      {MwrtGroupEnd, [=, this, &runtime] {
         callNccl(builder, loc, runtime, "ncclGroupEnd");
         write(command.slot, 0,
               runtime.call(builder, loc, "mwrtRecord", ticket, stream));
       }});
  cases.push_back({MwrtGroupWait, [=, this, &runtime] {
                     runtime.call(builder, loc, "mwrtWaitFor", Type(),
                                  {stream, read(0, ticket).front()});
                   }});
}

Value PipelineLowering::buildCommands() {
  bool hasBackward = llvm::any_of(op.getPasses(), [](PassOp pass) {
    return pass.getKind() != PassKind::Forward;
  });
  SmallVector<Value> arguments = {
      messenger.runtime.getString(builder, loc, settings.schedule)};
  for (int64_t number : {settings.numRanks, settings.numStages,
                         settings.numMicrobatches, int64_t{hasBackward},
                         *getRank(op->getParentOfType<FunctionOpInterface>()),
                         int64_t{*llvm::max_element(slotWords.values())}})
    arguments.push_back(buildI64(builder, loc, number));
  return messenger.runtime.call(builder, loc, "mwrtGetCommands", pointer,
                                arguments);
}

void PipelineLowering::run() {
  for (PassOp pass : op.getPasses())
    addCases(pass);
  addGroupCases();

  Type index = builder.getIndexType();
  auto buildCondition = [&](OpBuilder &before, Location, ValueRange next) {
    Value code = WordCursor(before, next.front()).read(index);
    scf::ConditionOp::create(
        before, loc,
        arith::CmpIOp::create(before, loc, arith::CmpIPredicate::sge, code,
                              buildIndex(before, loc, 0)),
        next);
  };
  auto buildBody = [&](OpBuilder &, Location, ValueRange next) {
    WordCursor cursor(builder, next.front());
    Value code = cursor.read(index);
    command = {cursor.read(index), cursor.read(pointer), cursor.read(pointer)};
    buildSwitch(builder, loc, code, TypeRange(),
                llvm::map_to_vector(cases, std::mem_fn(&Case::code)),
                [&](size_t number) {
                  cases[number].build();
                  return SmallVector<Value>();
                });
    Value following =
        LLVM::GEPOp::create(builder, loc, pointer, builder.getI64Type(),
                            next.front(), LLVM::GEPArg(cursor.getPosition()));
    scf::YieldOp::create(builder, loc, following);
  };
  scf::WhileOp::create(builder, loc, pointer, buildCommands(), buildCondition,
                       buildBody);
  op.erase();
}

//===----------------------------------------------------------------------===//
// Entry
//===----------------------------------------------------------------------===//

static void lowerTransfer(Operation *op, const Messenger &messenger,
                          StringRef name, uint64_t peer) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  messenger.setSite(builder, loc,
                    "mw." + op->getName().getStringRef().rsplit('.').second);
  messenger.enqueue(builder, loc, name, op->getOperand(0),
                    static_cast<int64_t>(peer));
  messenger.runtime.call(builder, loc, "mwrtWait", Type(),
                         messenger.state.getStream());
  op->erase();
}

static bool hasTensors(Operation *op) {
  return op
      ->walk([](Operation *nested) {
        return WalkResult(success(llvm::none_of(nested->getOperandTypes(),
                                                llvm::IsaPred<TensorType>) &&
                                  llvm::none_of(nested->getResultTypes(),
                                                llvm::IsaPred<TensorType>)));
      })
      .wasInterrupted();
}

LogicalResult mw::lowerStageOps(FunctionOpInterface function,
                                DeviceState &state, RuntimeCalls &runtime) {
  for (Operation &op :
       llvm::make_early_inc_range(function.getFunctionBody().getOps())) {
    if (!isa<DispatchOp, NcclReceiveOp, NcclSendOp, PipelineOp, ReceiveOp,
             SendOp>(op))
      continue;
    if (hasTensors(&op))
      return op.emitOpError("is still on tensors; run mw-bufferize first");
    Messenger messenger{state, runtime, getStageGroup(&op)};
    if (auto dispatch = dyn_cast<DispatchOp>(op))
      lower(dispatch);
    else if (auto pipeline = dyn_cast<PipelineOp>(op))
      PipelineLowering(pipeline, messenger).run();
    else if (auto send = dyn_cast<NcclSendOp>(op))
      lowerTransfer(send, messenger, "ncclSend", send.getPeer());
    else
      lowerTransfer(&op, messenger, "ncclRecv",
                    cast<NcclReceiveOp>(op).getPeer());
  }
  return success();
}
