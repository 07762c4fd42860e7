//===- AxisSets.cpp - Sets of axes as bits --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/AxisSets.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;

static AxisSet getBit(size_t index) { return AxisSet{1} << index; }

static bool contains(const AxisRef &outer, const AxisRef &inner) {
  return outer.axis == inner.axis && inner.preSize % outer.preSize == 0 &&
         outer.getNextPreSize() % inner.getNextPreSize() == 0;
}

/// All divisors of `size` in order, if it is a power of two. Those cannot
/// tangle, whichever of them the program uses.
static std::optional<SmallVector<int64_t>> getAllCuts(int64_t size) {
  if (!llvm::isPowerOf2_64(size))
    return std::nullopt;
  SmallVector<int64_t> cuts;
  for (int64_t cut = 1; cut <= size; cut *= 2)
    cuts.push_back(cut);
  return cuts;
}

/// The pre-sizes at which `whole` is cut. They are closed under gcd and lcm, so
/// that the span of two overlapping sub-axes consists of pieces too.
static SmallVector<int64_t> findCuts(const AxisRef &whole, AxisSpan used) {
  llvm::SmallSetVector<int64_t, 8> cuts;
  cuts.insert(1);
  cuts.insert(whole.size);
  for (const AxisRef &ref : used)
    if (ref.axis == whole.axis)
      cuts.insert_range(std::array{ref.preSize, ref.getNextPreSize()});
  for (size_t i = 0; i < cuts.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      cuts.insert_range(
          std::array{std::gcd(cuts[i], cuts[j]), std::lcm(cuts[i], cuts[j])});
  SmallVector<int64_t> sorted(cuts.getArrayRef());
  llvm::sort(sorted);
  return sorted;
}

std::optional<AxisPieces>
AxisPieces::create(const Mesh &mesh, function_ref<AxisList()> findSubAxes) {
  AxisPieces result;
  std::optional<AxisList> used;
  llvm::SmallBitVector isTangled(mesh.getAxes().size());
  for (unsigned axis = 0; axis < mesh.getAxes().size(); ++axis) {
    AxisRef whole = mesh.getAxis(axis);
    std::optional<SmallVector<int64_t>> cuts = getAllCuts(whole.size);
    if (!cuts && !used)
      used = findSubAxes();
    if (!cuts)
      cuts = findCuts(whole, *used);
    // A piece runs from a cut to a multiple of it, with no cut in between.
    for (int64_t begin : *cuts) {
      SmallVector<int64_t> ends;
      for (int64_t end : *cuts) {
        if (end == begin || end % begin != 0 ||
            llvm::any_of(ends, [&](int64_t cut) { return end % cut == 0; }))
          continue;
        ends.push_back(end);
        result.pieces.push_back({axis, begin, end / begin});
      }
      if (ends.size() > 1)
        isTangled.set(axis);
    }
  }
  if (result.pieces.size() > std::numeric_limits<AxisSet>::digits)
    return std::nullopt;
  result.all = result.select([](const AxisRef &) { return true; });
  result.untangled = result.select(
      [&](const AxisRef &piece) { return !isTangled.test(piece.axis); });
  return result;
}

AxisSet
AxisPieces::select(function_ref<bool(const AxisRef &)> predicate) const {
  AxisSet set = 0;
  for (auto [index, piece] : llvm::enumerate(pieces))
    if (predicate(piece))
      set |= getBit(index);
  return set;
}

AxisSet AxisPieces::getSet(AxisSpan axes) const {
  // Neighbours on a tangled axis together hold pieces that neither does alone.
  AxisSet set = 0;
  for (const AxisRef &ref : sortAxes(axes))
    set |= select([&](const AxisRef &piece) { return contains(ref, piece); });
  return set;
}

AxisList AxisPieces::getAxes(AxisSet set) const {
  AxisList axes;
  for (auto [index, piece] : llvm::enumerate(pieces))
    if (set & getBit(index) && !conflictsWithAny(piece, axes))
      axes.push_back(piece);
  return sortAxes(axes);
}

AxisSet AxisPieces::getOverlapping(AxisSet set) const {
  AxisSet overlapping = set;
  for (auto [index, member] : llvm::enumerate(pieces))
    if (set & ~untangled & getBit(index))
      overlapping |= select([&, &member = member](const AxisRef &piece) {
        return piece.conflictsWith(member);
      });
  return overlapping;
}

/// Mixing the devices of a group spreads a piece that straddles the group over
/// everything that the two span.
AxisSet AxisPieces::widen(AxisSet set, AxisSet group) const {
  AxisSet straddling = set & getOverlapping(group) & ~group;
  if (!straddling)
    return set;
  // The other way of cutting the same span may fit the group.
  straddling &= ~getSet(getAxes(set & ~straddling));
  AxisList groupAxes = getAxes(group);
  for (auto [index, piece] : llvm::enumerate(pieces)) {
    for (const AxisRef &ref : groupAxes) {
      if (!(straddling & getBit(index)) || !piece.conflictsWith(ref))
        continue;
      int64_t begin = std::gcd(piece.preSize, ref.preSize);
      int64_t end = std::lcm(piece.getNextPreSize(), ref.getNextPreSize());
      set |= getSet({{AxisRef{piece.axis, begin, end / begin}}});
    }
  }
  return set;
}

AxisSet AxisPieces::remove(AxisSet set, AxisSet group) const {
  return widen(set, group) & ~getOverlapping(group);
}

/// The part of a device's index along `group` that `piece` gives, as a sub-axis
/// of one axis that numbers the whole group.
static std::optional<AxisRef> findDigit(const AxisRef &piece, AxisSpan group) {
  int64_t preSize = 1;
  for (const AxisRef &ref : group) {
    if (contains(ref, piece))
      return AxisRef{0, preSize * (piece.preSize / ref.preSize), piece.size};
    preSize *= ref.size;
  }
  return std::nullopt;
}

AxisSet AxisPieces::permute(AxisSet set, AxisSpan from, AxisSpan to) const {
  AxisSet group = getSet(from);
  set = widen(set, group);
  AxisList digits;
  for (auto [index, piece] : llvm::enumerate(pieces))
    if (set & getBit(index))
      if (std::optional<AxisRef> digit = findDigit(piece, from))
        digits.push_back(*digit);
  AxisSet moved = select([&](const AxisRef &piece) {
    std::optional<AxisRef> digit = findDigit(piece, to);
    return digit && conflictsWithAny(*digit, digits);
  });
  // On a tangled axis, one way of cutting may show a piece to be spared.
  moved &= ~getOverlapping(group & ~moved);
  return (set & ~getOverlapping(group)) | moved;
}
