//===- PlanAnnotations.cpp - A plan file's mesh and shardings -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/PlanAnnotations.h"
#include "Dialect/Verification.h"
#include "Transforms/Plan/OpenShardings.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/PipelineOptions.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::PlanFile;

static std::string getName(FunctionOpInterface function, unsigned index) {
  auto name =
      function.getArgAttrOfType<StringAttr>(index, MWDialect::nameAttrName);
  return name ? name.str() : "arg" + std::to_string(index);
}

static PlanFile::Extents getExtents(Type type) {
  PlanFile::Extents extents;
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    for (int64_t extent : tensor.getShape())
      extents.push_back(ShapedType::isStatic(extent) ? std::optional(extent)
                                                     : std::nullopt);
  return extents;
}

static std::string format(const PlanFile::Extents &extents) {
  auto words = llvm::map_to_vector(extents, [](std::optional<int64_t> extent) {
    return extent ? std::to_string(*extent) : "?";
  });
  return "[" + llvm::join(words, ", ") + "]";
}

/// How the parameters of `main` differ from the plan's.
static SmallVector<std::string> compareParameters(FunctionOpInterface main,
                                                  const PlanFile &plan) {
  SmallVector<std::string> differences;
  std::map<std::string, PlanFile::Extents> unseen = plan.parameters;
  for (auto [index, type] : llvm::enumerate(main.getArgumentTypes())) {
    if (!main.getArgAttr(index, MWDialect::paramAttrName))
      continue;
    std::string name = getName(main, index);
    PlanFile::Extents own = getExtents(type);
    auto planned = unseen.extract(name);
    if (!planned)
      differences.push_back(llvm::formatv(
          "'{0}' {1} is a parameter of the program only", name, format(own)));
    else if (planned.mapped() != own)
      differences.push_back(
          llvm::formatv("'{0}' is {1} in the program, but {2} in the plan",
                        name, format(own), format(planned.mapped())));
  }
  for (const auto &[name, extents] : unseen)
    differences.push_back(llvm::formatv(
        "'{0}' {1} is a parameter of the plan only", name, format(extents)));
  return differences;
}

static LogicalResult verifyParameters(FunctionOpInterface main,
                                      const PlanFile &plan) {
  SmallVector<std::string> differences = compareParameters(main, plan);
  if (differences.empty())
    return success();
  constexpr size_t maxListed = 8;
  InFlightDiagnostic error = emitError(main.getLoc())
                             << plan.path << " is for another model:";
  for (const std::string &line : ArrayRef(differences).take_front(maxListed))
    error << "\n  " << line;
  if (differences.size() > maxListed)
    error << "\n  and " << differences.size() - maxListed << " more";
  return error;
}

/// A mesh with the plan's axes stays as it is, with its groups and its order of
/// devices.
static FailureOr<MeshOp> declareMesh(ModuleOp module, const PlanFile &plan) {
  auto grid = MeshAttr::get(module.getContext(), plan.mesh);
  auto meshes = llvm::to_vector(module.getOps<MeshOp>());
  if (meshes.empty()) {
    OpBuilder builder(module.getContext());
    auto mesh = MeshOp::create(builder, module.getLoc(), "mesh", grid);
    SymbolTable(module).insert(mesh, module.begin());
    return mesh;
  }
  for (MeshOp mesh : meshes)
    if (mesh.getMesh().getAxes() == plan.mesh.getAxes())
      return mesh;
  MeshOp mesh = meshes.front();
  if (mesh.getMesh().getNumDevices() != plan.mesh.getNumDevices())
    return emitError(mesh.getLoc())
           << plan.path << " is for " << plan.mesh.getNumDevices()
           << " devices, but " << mesh.getSymbolRef() << " has "
           << mesh.getMesh().getNumDevices();
  if (meshes.size() > 1)
    return emitError(mesh.getLoc()) << "the module has several meshes, and "
                                    << plan.path << " is for none of them";
  mesh.setGridAttr(grid);
  return mesh;
}

static ShardingAttr getShardingAttr(MeshOp mesh,
                                    ArrayRef<PlanFile::Dimension> planned,
                                    size_t rank) {
  MLIRContext *context = mesh.getContext();
  SmallVector<DimShardingAttr> dims;
  for (const PlanFile::Dimension &dim : planned) {
    SmallVector<AxisRefAttr> axes;
    if (dim)
      for (const auto &[name, preSize, size] : *dim)
        axes.push_back(AxisRefAttr::get(context, name, preSize, size));
    dims.push_back(DimShardingAttr::get(context, axes, /*open=*/!dim, {}));
  }
  while (dims.size() < rank)
    dims.push_back(DimShardingAttr::get(context, {}, /*open=*/false, {}));
  return ShardingAttr::get(context, mesh.getSymbolRef(), dims, {}, {},
                           Combiner::Sum);
}

/// Only `*` and `?` are wildcards. Brackets are literal, as in `layers[0].w`.
static llvm::BitVector findMatches(StringRef pattern,
                                   ArrayRef<std::string> names) {
  std::string escaped;
  for (char c : pattern) {
    if (c == '[' || c == '\\')
      escaped += '\\';
    escaped += c;
  }
  llvm::GlobPattern glob = cantFail(llvm::GlobPattern::create(escaped));
  llvm::BitVector matches(names.size());
  for (auto [index, name] : llvm::enumerate(names))
    matches[index] = glob.match(name);
  return matches;
}

static LogicalResult annotateArguments(FunctionOpInterface main, MeshOp mesh,
                                       const PlanFile &plan) {
  auto names =
      llvm::map_to_vector(llvm::seq(main.getNumArguments()),
                          [&](unsigned index) { return getName(main, index); });
  llvm::BitVector taken(names.size());
  for (const PlanFile::Sharding &planned : plan.shardings) {
    auto refuse = [&](Location loc) {
      return emitError(isa<UnknownLoc>(loc) ? main.getLoc() : loc)
             << plan.path << ": plans[0].shardings[\"" << planned.pattern
             << "\"] ";
    };
    llvm::BitVector matches = findMatches(planned.pattern, names);
    if (matches.none())
      return refuse(main.getLoc()) << "matches no argument";
    if (matches.reset(taken).none())
      return refuse(main.getLoc())
             << "has no effect, since the first pattern that matches wins";
    taken |= matches;
    for (unsigned index : matches.set_bits()) {
      Value argument = main.getArgument(index);
      if (planned.dims.empty() && !isa<RankedTensorType>(argument.getType()))
        continue;
      ShardingAttr sharding = getShardingAttr(
          mesh, planned.dims, getExtents(argument.getType()).size());
      if (failed(verifySharding(main, sharding, argument.getType(), [&] {
            return refuse(argument.getLoc())
                   << "does not suit '" << names[index] << "': ";
          })))
        return failure();
      main.setArgAttr(index, MWDialect::shardingAttrName, sharding);
    }
  }
  return success();
}

static LogicalResult annotate(ModuleOp module, const PlanFile &plan) {
  auto main = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
  if (!main || main.isExternal())
    return emitError(module.getLoc(), "a plan needs a function @")
           << mainFunctionName << " with a body";
  if (getPartitionMesh(main))
    return emitError(main.getLoc(), "@")
           << mainFunctionName
           << " is already partitioned, so 'plan' has nothing to split";
  if (failed(verifyParameters(main, plan)))
    return failure();
  FailureOr<MeshOp> mesh = declareMesh(module, plan);
  if (failed(mesh))
    return failure();
  for (const std::string &key : plan.torchKeys)
    emitWarning(main.getLoc())
        << plan.path << ": plans[0]." << key
        << " is for PyTorch's front end, and is not applied here";

  openShardings(module);
  // Manual regions and experts may use axes that the plan's mesh lacks.
  ScopedDiagnosticHandler showMesh(module.getContext(), [&](Diagnostic &error) {
    error.attachNote(mesh->getLoc())
        << "with " << plan.path << ", the mesh is " << mesh->getGrid();
    return failure();
  });
  return failure(failed(annotateArguments(main, *mesh, plan)) ||
                 failed(verify(module)));
}

namespace {
struct AnnotateFromPlanPass
    : PassWrapper<AnnotateFromPlanPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AnnotateFromPlanPass)

  explicit AnnotateFromPlanPass(PlanFile plan) : plan(std::move(plan)) {}

  StringRef getArgument() const override { return "mw-annotate-from-plan"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<MWDialect>();
  }
  void runOnOperation() override {
    if (failed(annotate(getOperation(), plan)))
      signalPassFailure();
  }

  PlanFile plan;
};
} // namespace

std::unique_ptr<Pass> mw::createAnnotateFromPlan(PlanFile plan) {
  return std::make_unique<AnnotateFromPlanPass>(std::move(plan));
}
