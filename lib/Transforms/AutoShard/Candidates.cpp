//===- Candidates.cpp - The splits that rules allow -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/AutoShard/Candidates.h"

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
    if (mesh.getAxis(axis).size > 1)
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

static bool canSplit(const Factor &factor) {
  return factor.kind == FactorKind::Linear ||
         (factor.kind != FactorKind::Unsplittable && factor.size > 1);
}

double search::estimateTableEntries(const Program &program, size_t numAtoms) {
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
/// What one list of an arrangement may take.
struct ListLimit {
  /// The most devices along its atoms.
  int64_t devices = 1;
  /// The axes of a pending sum have no order.
  bool isOrdered = true;
};

constexpr ListLimit pendingSum = {Mesh::maxDevices, /*isOrdered=*/false};
} // namespace

static void placeAtoms(Arrangement &arrangement, ArrayRef<ListLimit> limits,
                       AxisSpan atoms, function_ref<void()> visit) {
  if (atoms.empty())
    return visit();
  placeAtoms(arrangement, limits, atoms.subspan(1), visit);
  for (auto [list, limit] : llvm::zip_equal(arrangement, limits)) {
    if (getGroupSize(list) * atoms.front().size > limit.devices)
      continue;
    // Last first, so that ties go to the order of the mesh.
    for (size_t at = list.size() + 1;
         at-- > (limit.isOrdered ? 0 : list.size());) {
      list.insert(list.begin() + at, atoms.front());
      placeAtoms(arrangement, limits, atoms.subspan(1), visit);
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
                                               const Arrangement &base,
                                               AxisSpan free) {
  auto limits = llvm::map_to_vector(rule.factors, [](const Factor &factor) {
    return factor.kind == FactorKind::Linear
               ? pendingSum
               : ListLimit{canSplit(factor) ? factor.size : 1};
  });
  std::vector<SplitCandidate> splits;
  Arrangement arrangement = withoutAtoms(base, limits.size(), free);
  placeAtoms(arrangement, limits, free, [&] {
    FactorAxes axes;
    for (auto [list, limit] : llvm::zip_equal(arrangement, limits))
      axes.push_back(limit.isOrdered ? meshwright::mergeSubAxes(list)
                                     : sortAxes(list));
    FactorAxes legal = axes;
    rule.legalize(legal);
    if (legal == axes)
      splits.push_back({arrangement, std::move(axes)});
  });
  return splits;
}

std::vector<LayoutCandidate> search::findLayouts(const Tensor &tensor,
                                                 bool mayBePending,
                                                 const Arrangement &base,
                                                 AxisSpan free) {
  SmallVector<ListLimit> limits;
  for (auto [dim, extent, axes] :
       llvm::enumerate(tensor.type.getShape(), tensor.annotated.dims)) {
    bool isOpen =
        !tensor.annotation || tensor.annotation.getDims()[dim].getOpen();
    limits.push_back({isOpen && extent > 0 ? extent / getGroupSize(axes) : 1});
  }
  limits.push_back(mayBePending && !tensor.annotation ? pendingSum
                                                      : ListLimit());

  AxisList taken = tensor.annotated.getVaryingAxes(), usable;
  llvm::append_range(taken, tensor.neverSplitBy);
  for (const AxisRef &atom : free)
    if (!conflictsWithAny(atom, taken))
      usable.push_back(atom);

  std::vector<LayoutCandidate> layouts;
  Arrangement arrangement = withoutAtoms(base, limits.size(), free);
  placeAtoms(arrangement, limits, usable, [&] {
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
