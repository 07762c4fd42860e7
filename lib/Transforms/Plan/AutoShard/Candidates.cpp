//===- Candidates.cpp - The splits that rules allow -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Candidates.h"
#include "Dialect/StageSettings.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

/// Parts the atom that spans `preSize` there, unless the two do not divide.
static void cutAt(AxisList &atoms, unsigned axis, int64_t preSize) {
  auto atom = llvm::find_if(atoms, [&](const AxisRef &atom) {
    return atom.axis == axis && atom.preSize < preSize &&
           preSize < atom.getNextPreSize() && preSize % atom.preSize == 0 &&
           atom.getNextPreSize() % preSize == 0;
  });
  if (atom == atoms.end())
    return;
  int64_t majorSize = preSize / atom->preSize;
  AxisRef major = atom->takeMajor(majorSize);
  *atom = atom->dropMajor(majorSize);
  atoms.insert(atom, major);
}

AxisList search::findAtoms(const Program &program, bool followShapes) {
  const Mesh &mesh = MeshOp(program.mesh).getMesh();
  AxisList whole;
  for (unsigned axis : llvm::seq<unsigned>(mesh.getAxes().size()))
    if (mesh.getAxis(axis).size > 1 &&
        mesh.getAxis(axis) != findStageAxis(program.mesh))
      whole.push_back(mesh.getAxis(axis));

  AxisList atoms = whole;
  for (const Tensor &tensor : program.graph.tensors) {
    for (const AxisRef &part : llvm::concat<const AxisRef>(
             tensor.annotated.getVaryingAxes(), tensor.neverSplitBy)) {
      cutAt(atoms, part.axis, part.preSize);
      cutAt(atoms, part.axis, part.getNextPreSize());
    }
  }
  if (!followShapes)
    return atoms;
  for (const Step *step : program.originals.keys()) {
    step->forEachTensor([&](Tensor &, ArrayRef<DimRule> dims) {
      for (const DimRule &dim : dims)
        if (dim.factors.size() > 1)
          for (const AxisRef &axis : whole)
            cutAt(atoms, axis.axis,
                  std::gcd(step->rule.factors[dim.factors.front()].size,
                           axis.size));
    });
  }
  return atoms;
}

BlockLimits::BlockLimits(const Program &program, bool isThorough)
    : isThorough(isThorough) {
  for (const Tensor &tensor : program.graph.tensors)
    for (auto [extent, axes] :
         llvm::zip_equal(tensor.type.getShape(), tensor.annotated.dims))
      if (extent > 0 && getGroupSize(axes) > extent &&
          !llvm::is_contained(annotated[extent], axes))
        annotated[extent].push_back(axes);
}

bool BlockLimits::allow(int64_t extent, AxisSpan axes) const {
  if (extent <= 0)
    return false;
  int64_t smallest =
      isThorough ? std::ranges::min(axes, {}, &AxisRef::size).size : 2;
  if (getGroupSize(axes) / std::max<int64_t>(smallest, 2) < extent)
    return true;
  auto lists = annotated.find(extent);
  return lists != annotated.end() &&
         llvm::any_of(lists->second, [&](const AxisList &list) {
           return llvm::all_of(axes, [&](const AxisRef &axis) {
             return conflictsWithAny(axis, list);
           });
         });
}

double search::estimateTableEntries(const Program &program, size_t numAtoms) {
  BlockLimits blocks(program, /*isThorough=*/false);
  auto canSplit = [&](const Factor &factor) {
    return factor.kind == FactorKind::Linear ||
           (factor.kind != FactorKind::Unsplittable &&
            blocks.allowAny(factor.size));
  };
  double entries = 0;
  for (auto [step, original] : program.originals) {
    if (step != original)
      continue;
    // By how many atoms are placed. Each adds one more place for the next.
    auto numLists =
        static_cast<double>(llvm::count_if(step->rule.factors, canSplit));
    SmallVector<double> counts(numAtoms + 1);
    counts[0] = 1;
    for (size_t atom = 0; atom < numAtoms; ++atom)
      for (size_t placed = atom + 1; placed > 0; --placed)
        counts[placed] +=
            counts[placed - 1] * (numLists + static_cast<double>(placed - 1));
    double splits = llvm::sum_of(counts);
    entries += splits * splits;
  }
  return entries;
}

namespace {
/// What one list of an arrangement splits.
struct ListLimit {
  /// Zero if the list must stay empty.
  int64_t extent = 0;
  /// The axes of an annotation, which the list continues.
  AxisSpan prefix = {};
  /// Such a list takes any axes, and they have no order.
  bool isPendingSum = false;
};
} // namespace

static void placeAtoms(Arrangement &arrangement, ArrayRef<ListLimit> limits,
                       const BlockLimits &blocks, AxisSpan atoms,
                       function_ref<void()> visit) {
  if (atoms.empty())
    return visit();
  placeAtoms(arrangement, limits, blocks, atoms.subspan(1), visit);
  for (auto [list, limit] : llvm::zip_equal(arrangement, limits)) {
    AxisList axes = list;
    llvm::append_range(axes, limit.prefix);
    axes.push_back(atoms.front());
    if (!limit.isPendingSum && !blocks.allow(limit.extent, axes))
      continue;
    // Last first, so that ties go to the order of the mesh.
    for (size_t at = list.size() + 1;
         at-- > (limit.isPendingSum ? list.size() : 0);) {
      list.insert(list.begin() + at, atoms.front());
      placeAtoms(arrangement, limits, blocks, atoms.subspan(1), visit);
      list.erase(list.begin() + at);
    }
  }
}

static Arrangement withoutAtoms(Arrangement base, size_t numLists,
                                AxisSpan atoms) {
  base.resize(numLists);
  for (AxisList &list : base)
    llvm::erase_if(list, [&](const AxisRef &atom) {
      return conflictsWithAny(atom, atoms);
    });
  return base;
}

std::vector<SplitCandidate> search::findSplits(const ShardingRule &rule,
                                               const BlockLimits &blocks,
                                               const Arrangement &base,
                                               AxisSpan free) {
  auto limits = llvm::map_to_vector(rule.factors, [](const Factor &factor) {
    return ListLimit{
        .extent = factor.kind == FactorKind::Unsplittable ? 0 : factor.size,
        .isPendingSum = factor.kind == FactorKind::Linear};
  });
  std::vector<SplitCandidate> splits;
  Arrangement arrangement = withoutAtoms(base, limits.size(), free);
  placeAtoms(arrangement, limits, blocks, free, [&] {
    FactorAxes axes;
    for (auto [list, limit] : llvm::zip_equal(arrangement, limits))
      axes.push_back(limit.isPendingSum ? sortAxes(list)
                                        : meshwright::mergeSubAxes(list));
    FactorAxes legal = axes;
    rule.legalize(legal);
    if (legal == axes)
      splits.push_back({arrangement, std::move(axes)});
  });
  return splits;
}

std::vector<LayoutCandidate> search::findLayouts(const Tensor &tensor,
                                                 bool mayBePending,
                                                 const BlockLimits &blocks,
                                                 const Arrangement &base,
                                                 AxisSpan free) {
  SmallVector<ListLimit> limits;
  for (auto [dim, extent, axes] :
       llvm::enumerate(tensor.type.getShape(), tensor.annotated.dims)) {
    bool isOpen =
        !tensor.annotation || tensor.annotation.getDims()[dim].getOpen();
    limits.push_back({isOpen ? extent : 0, axes});
  }
  limits.push_back({.isPendingSum = mayBePending && !tensor.annotation});

  AxisList taken = tensor.annotated.getVaryingAxes(), usable;
  llvm::append_range(taken, tensor.neverSplitBy);
  for (const AxisRef &atom : free)
    if (!conflictsWithAny(atom, taken))
      usable.push_back(atom);

  std::vector<LayoutCandidate> layouts;
  Arrangement arrangement = withoutAtoms(base, limits.size(), free);
  placeAtoms(arrangement, limits, blocks, usable, [&] {
    Layout layout = tensor.annotated;
    for (auto [axes, added] : llvm::zip(layout.dims, arrangement))
      for (const AxisRef &atom : added)
        appendMerged(axes, atom);
    if (!arrangement.back().empty())
      layout.setUnreduced(arrangement.back(), Combiner::Sum);
    layouts.push_back({arrangement, std::move(layout)});
  });
  return layouts;
}

bool search::honours(const Layout &layout, ShardingAttr wish, MeshOp mesh) {
  Layout wished = mesh.resolve(wish);
  if (wished.unreduced.empty() && !layout.unreduced.empty())
    return true;
  for (auto [axes, wishedAxes, dim] :
       llvm::zip_equal(layout.dims, wished.dims, wish.getDims()))
    if (dim.getOpen() ? !isPrefixOf(wishedAxes, axes) : axes != wishedAxes)
      return false;
  AxisList varying = layout.getVaryingAxes();
  return layout.unreduced == wished.unreduced &&
         subtractAxes(varying, mesh.resolve(wish.getReplicated())) == varying;
}
