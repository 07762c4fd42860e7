//===- Contraction.cpp - Strided loop nests as BLAS calls -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The loops are sorted into the batch, rows, columns and depth of a matrix
// product. If all operands are then strided matrices, BLAS gets them whole.
// Otherwise it works tile by tile, on packed copies of the tiles that are not.
// That handles convolutions too, without ever unfolding a whole image.
//
//===----------------------------------------------------------------------===//

#include "Launcher/CpuSupport.h"
#include "Runtime/Library.h"

#include <algorithm>
#include <array>
#include <cblas.h>
#include <climits>
#include <mutex>
#include <semaphore>
#include <thread>
#include <vector>

namespace {
enum Operand : uint8_t { Lhs, Rhs, Out, NumOperands };

struct Loop {
  int64_t extent;
  std::array<int64_t, NumOperands> strides;
};

using Offsets = std::vector<int64_t>;

/// Loops that act as one, outermost first.
class LoopGroup {
public:
  void add(const Loop &loop) {
    loops.push_back(loop);
    size *= loop.extent;
  }

  /// Orders the loops so that they walk through `operand` in memory order.
  void sortBy(Operand operand) {
    std::ranges::sort(loops, std::greater(),
                      [&](const Loop &loop) { return loop.strides[operand]; });
  }

  int64_t getSize() const { return size; }

  /// The distance between neighbouring iterations in `operand`, if it has one.
  std::optional<int64_t> getStride(Operand operand) const {
    int64_t stride = loops.empty() ? 1 : loops.back().strides[operand];
    int64_t expected = stride;
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      if (loop->strides[operand] != expected)
        return std::nullopt;
      expected *= loop->extent;
    }
    return stride;
  }

  int64_t getOffset(Operand operand, int64_t iteration) const {
    int64_t offset = 0;
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      offset += iteration % loop->extent * loop->strides[operand];
      iteration /= loop->extent;
    }
    return offset;
  }

  /// The offsets of the iterations of the tile that starts at `first`.
  Offsets getTile(Operand operand, int64_t first) const {
    Offsets offsets(std::min(tileSize, size - first));
    for (int64_t &offset : offsets)
      offset = getOffset(operand, first++);
    return offsets;
  }

  /// Large enough that packing is a small part of the work.
  static constexpr int64_t tileSize = 512;

private:
  std::vector<Loop> loops;
  int64_t size = 1;
};

/// A matrix as BLAS takes it, in row-major order.
template <typename T>
struct Matrix {
  T *data;
  CBLAS_TRANSPOSE transpose;
  int leadingDim;
};

/// `operand` with these `rows` and `columns`, if BLAS can take it whole.
template <typename T>
std::optional<Matrix<T>> getWhole(T *data, Operand operand,
                                  const LoopGroup &rows,
                                  const LoopGroup &columns) {
  for (CBLAS_TRANSPOSE transpose : {CblasNoTrans, CblasTrans}) {
    const LoopGroup &lines = transpose == CblasNoTrans ? rows : columns;
    const LoopGroup &elements = transpose == CblasNoTrans ? columns : rows;
    int64_t leading = lines.getSize() == 1
                          ? elements.getSize()
                          : lines.getStride(operand).value_or(0);
    if (elements.getStride(operand) == 1 && leading >= elements.getSize() &&
        std::max(leading, lines.getSize()) <= INT_MAX)
      return Matrix<T>{data, transpose, static_cast<int>(leading)};
  }
  return std::nullopt;
}

/// The elements of a buffer at the sums of a row's and a column's offset.
struct Tile {
  Offsets rows, columns;

  template <typename T>
  std::optional<Matrix<T>> getInPlace(T *base) const {
    T *first = base + rows.front() + columns.front();
    if (std::optional<int> leading = getLeadingDim(rows, columns))
      return Matrix<T>{first, CblasNoTrans, *leading};
    if (std::optional<int> leading = getLeadingDim(columns, rows))
      return Matrix<T>{first, CblasTrans, *leading};
    return std::nullopt;
  }

  template <typename T>
  Matrix<const T> read(const T *base, std::vector<T> &scratch) const {
    if (std::optional<Matrix<const T>> matrix = getInPlace(base))
      return *matrix;
    scratch.resize(rows.size() * columns.size());
    T *packed = scratch.data();
    for (int64_t row : rows)
      for (int64_t column : columns)
        *packed++ = base[row + column];
    return {scratch.data(), CblasNoTrans, static_cast<int>(columns.size())};
  }

  template <typename T>
  void write(const T *packed, T *base, bool accumulates) const {
    for (int64_t row : rows)
      for (int64_t column : columns)
        base[row + column] = (accumulates ? base[row + column] : 0) + *packed++;
  }

private:
  static bool hasStep(const Offsets &offsets, int64_t step) {
    return std::ranges::adjacent_find(offsets, [&](int64_t a, int64_t b) {
             return b - a != step;
           }) == offsets.end();
  }

  /// The distance between lines, if they are dense, evenly spaced and disjoint.
  static std::optional<int> getLeadingDim(const Offsets &lines,
                                          const Offsets &elements) {
    int64_t length = std::ssize(elements);
    int64_t step = lines.size() == 1 ? length : lines[1] - lines[0];
    if (step < length || step > INT_MAX || !hasStep(lines, step) ||
        !hasStep(elements, 1))
      return std::nullopt;
    return static_cast<int>(step);
  }
};

/// Row-major `C = A * B + beta * C` as CBLAS has it, for a machine without
/// OpenBLAS.
template <typename T>
void multiplyByLoops(CBLAS_ORDER, CBLAS_TRANSPOSE transposeA,
                     CBLAS_TRANSPOSE transposeB, blasint m, blasint n,
                     blasint k, T, const T *a, blasint leadingA, const T *b,
                     blasint leadingB, T beta, T *c, blasint leadingC) {
  auto at = [](const T *matrix, CBLAS_TRANSPOSE transpose, int64_t leading,
               int64_t row, int64_t column) {
    return transpose == CblasNoTrans ? matrix[row * leading + column]
                                     : matrix[column * leading + row];
  };
  for (int64_t row = 0; row < m && beta == 0; ++row)
    std::fill_n(c + row * leadingC, n, 0);
  for (int64_t row = 0; row < m; ++row)
    for (int64_t depth = 0; depth < k; ++depth) {
      T factor = at(a, transposeA, leadingA, row, depth);
      for (int64_t column = 0; column < n; ++column)
        c[row * leadingC + column] +=
            factor * at(b, transposeB, leadingB, depth, column);
    }
}

/// OpenBLAS is several times the size of a program and its launcher, so it is
/// used where it is installed, and not carried along.
struct Blas {
  decltype(&cblas_sgemm) sgemm = multiplyByLoops<float>;
  decltype(&cblas_dgemm) dgemm = multiplyByLoops<double>;

  static const Blas &get() {
    static const Blas blas = load();
    return blas;
  }

private:
  static Blas load() {
    using meshwright::runtime::Library;
    const char *chosen = std::getenv("MESHWRIGHT_OPENBLAS");
    auto library =
        chosen
            ? Library::open({chosen})
            : Library::open({MESHWRIGHT_OPENBLAS_LIBRARY, "libopenblas.so.0"});
    if (!library)
      return {};
    Blas blas;
    decltype(&openblas_set_num_threads) setNumThreads = nullptr;
    library->bind(blas.sgemm, "cblas_sgemm");
    library->bind(blas.dgemm, "cblas_dgemm");
    library->bind(setNumThreads, "openblas_set_num_threads");
    if (!library->getStatus())
      return {};
    // Devices are the parallelism.
    setNumThreads(1);
    return blas;
  }
};

/// Held while using OpenBLAS, whose fixed table of work buffers is smaller than
/// the number of device threads can be.
class BlasTurn {
public:
  BlasTurn() { getTurns().acquire(); }
  ~BlasTurn() { getTurns().release(); }
  BlasTurn(const BlasTurn &) = delete;
  BlasTurn &operator=(const BlasTurn &) = delete;

private:
  static std::counting_semaphore<> &getTurns() {
    static std::counting_semaphore<> turns(
        std::clamp(std::thread::hardware_concurrency(), 1U, 32U));
    return turns;
  }
};

template <typename T>
void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, int64_t m,
              int64_t n, int64_t k, bool accumulates) {
  auto call = [&](auto gemm) {
    gemm(CblasRowMajor, a.transpose, b.transpose, static_cast<int>(m),
         static_cast<int>(n), static_cast<int>(k), /*alpha=*/1, a.data,
         a.leadingDim, b.data, b.leadingDim, /*beta=*/accumulates ? 1 : 0,
         c.data, c.leadingDim);
  };
  if constexpr (std::is_same_v<T, float>)
    call(Blas::get().sgemm);
  else
    call(Blas::get().dgemm);
}

template <typename T>
class Contraction {
public:
  Contraction(int64_t numLoops, const int64_t *words, bool accumulates);
  void run(const T *lhs, const T *rhs, T *out);

private:
  void multiplyMatrices(const T *lhs, const T *rhs, T *out);
  void multiplyTile(const T *lhs, const T *rhs, T *out, int64_t row,
                    int64_t column);

  bool accumulates;
  /// Whether the factors change places, so that the result lies by rows.
  bool isSwapped = false;
  std::array<int64_t, NumOperands> starts;
  LoopGroup batch, rows, columns, depth;
  std::array<std::vector<T>, NumOperands> scratch;
};
} // namespace

template <typename T>
Contraction<T>::Contraction(int64_t numLoops, const int64_t *words,
                            bool accumulates)
    : accumulates(accumulates) {
  std::array<const int64_t *, NumOperands> accesses;
  for (int operand : {Lhs, Rhs, Out})
    accesses[operand] = words + numLoops + operand * (numLoops + 1) + 1;
  for (int64_t i = 0; i < numLoops; ++i)
    isSwapped |= words[i] > 1 && accesses[Out][i] == 1 && accesses[Rhs][i] == 0;
  if (isSwapped)
    std::swap(accesses[Lhs], accesses[Rhs]);

  starts = {accesses[Lhs][-1], accesses[Rhs][-1], accesses[Out][-1]};
  for (int64_t i = 0; i < numLoops; ++i) {
    Loop loop{words[i], {accesses[Lhs][i], accesses[Rhs][i], accesses[Out][i]}};
    if (loop.extent == 1)
      continue;
    if (loop.extent <= 0)
      batch.add({0, {}});
    else if (loop.strides[Out] == 0)
      depth.add(loop);
    else if (loop.strides[Rhs] == 0)
      rows.add(loop);
    else if (loop.strides[Lhs] == 0)
      columns.add(loop);
    else
      batch.add(loop);
  }
  rows.sortBy(Out);
  columns.sortBy(Out);
  depth.sortBy(Lhs);
}

template <typename T>
void Contraction<T>::multiplyTile(const T *lhs, const T *rhs, T *out,
                                  int64_t row, int64_t column) {
  Tile lhsTile{rows.getTile(Lhs, row), {}};
  Tile rhsTile{{}, columns.getTile(Rhs, column)};
  Tile outTile{rows.getTile(Out, row), columns.getTile(Out, column)};
  auto m = static_cast<int>(outTile.rows.size());
  auto n = static_cast<int>(outTile.columns.size());

  std::optional<Matrix<T>> sum = outTile.getInPlace(out);
  bool isPacked = !sum || sum->transpose != CblasNoTrans;
  if (isPacked) {
    scratch[Out].assign(static_cast<size_t>(m) * n, 0);
    sum = {scratch[Out].data(), CblasNoTrans, n};
  }
  for (int64_t k = 0; k < depth.getSize(); k += LoopGroup::tileSize) {
    lhsTile.columns = depth.getTile(Lhs, k);
    rhsTile.rows = depth.getTile(Rhs, k);
    Matrix<const T> a = lhsTile.read(lhs, scratch[Lhs]);
    Matrix<const T> b = rhsTile.read(rhs, scratch[Rhs]);
    multiply(a, b, *sum, m, n, std::ssize(rhsTile.rows), accumulates || k > 0);
  }
  if (isPacked)
    outTile.write(sum->data, out, accumulates);
}

template <typename T>
void Contraction<T>::multiplyMatrices(const T *lhs, const T *rhs, T *out) {
  auto a = getWhole(lhs, Lhs, rows, depth),
       b = getWhole(rhs, Rhs, depth, columns);
  auto c = getWhole(out, Out, rows, columns);
  if (a && b && c && c->transpose == CblasNoTrans)
    return multiply(*a, *b, *c, rows.getSize(), columns.getSize(),
                    depth.getSize(), accumulates);
  for (int64_t m = 0; m < rows.getSize(); m += LoopGroup::tileSize)
    for (int64_t n = 0; n < columns.getSize(); n += LoopGroup::tileSize)
      multiplyTile(lhs, rhs, out, m, n);
}

template <typename T>
void Contraction<T>::run(const T *lhs, const T *rhs, T *out) {
  if (isSwapped)
    std::swap(lhs, rhs);
  BlasTurn turn;
  for (int64_t i = 0; i < batch.getSize(); ++i)
    multiplyMatrices(lhs + starts[Lhs] + batch.getOffset(Lhs, i),
                     rhs + starts[Rhs] + batch.getOffset(Rhs, i),
                     out + starts[Out] + batch.getOffset(Out, i));
}

void mwcpuContractF32(const float *lhs, const float *rhs, float *out,
                      int64_t numLoops, const int64_t *loops,
                      int32_t accumulates) {
  Contraction<float>(numLoops, loops, accumulates != 0).run(lhs, rhs, out);
}

void mwcpuContractF64(const double *lhs, const double *rhs, double *out,
                      int64_t numLoops, const int64_t *loops,
                      int32_t accumulates) {
  Contraction<double>(numLoops, loops, accumulates != 0).run(lhs, rhs, out);
}
