//===- CheckpointTest.cpp - Saving on one mesh, loading on another --------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Checkpoint/Operations.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

using Values = std::vector<int32_t>;
static constexpr int32_t padding = -1;

template <typename T>
static std::string getMessage(const Result<T> &result) {
  return result ? "ok" : result.getError().message;
}

static TensorSpec getSpec(std::string name, Shape shape,
                          std::vector<AxisList> dims, Chunks chunks = {}) {
  return {ObjectType::Model, std::move(name),       runtime::ElementType::I32,
          std::move(shape),  {std::move(dims), {}}, std::move(chunks)};
}

/// A device's shard of an iota that begins at `first`. It is worked out from
/// the definition of a sharding, and shares no code with the slices.
static Values getIotaShard(const TensorSpec &spec, const Mesh &mesh,
                           int64_t position, int32_t first = 0) {
  Values values = {0};
  for (size_t dim = 0; dim < spec.shape.size(); ++dim) {
    const AxisList &axes = spec.layout.dims[dim];
    int64_t count = getGroupSize(axes),
            index = mesh.getIndexInGroup(position, axes), start = 0;
    bool isFused = !spec.chunks.empty() && spec.chunks.dim == dim;
    Shape held;
    for (int64_t size : isFused ? spec.chunks.sizes : Shape{spec.shape[dim]}) {
      int64_t block = (size + count - 1) / count;
      for (int64_t i = index * block; i < (index + 1) * block; ++i)
        held.push_back(i < size ? start + i : padding);
      start += size;
    }
    Values longer;
    for (int32_t outer : values)
      for (int64_t i : held)
        longer.push_back(
            outer == padding || i == padding
                ? padding
                : static_cast<int32_t>(outer * spec.shape[dim] + i));
    values = std::move(longer);
  }
  for (int32_t &value : values)
    value += value == padding ? 0 : first;
  return values;
}

namespace {
class CheckpointTest : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "checkpoint-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "saved";
  }
  void TearDown() override { fs::remove_all(folder); }

  /// Tensor `i` is an iota from `100 * i`.
  Status saveDevice(const Mesh &mesh, int64_t position,
                    const std::vector<TensorSpec> &specs) {
    std::vector<Values> values;
    std::vector<DeviceShard> shards;
    for (const TensorSpec &spec : specs) {
      auto first = static_cast<int32_t>(100 * values.size());
      values.push_back(getIotaShard(spec, mesh, position, first));
      shards.push_back({spec, std::as_bytes(std::span(values.back()))});
    }
    return saveShards(path, mesh, position, shards);
  }

  void save(const Mesh &mesh, const std::vector<TensorSpec> &specs,
            int64_t steps = 0) {
    Result<CheckpointWriter> writer =
        CheckpointWriter::begin(path, /*overwrite=*/true);
    ASSERT_EQ(getMessage(writer), "ok");
    for (int64_t position = mesh.getNumDevices(); position-- > 0;)
      ASSERT_EQ(getMessage(saveDevice(mesh, position, specs)), "ok");
    ASSERT_EQ(
        getMessage(writer->commit({specs, getParallelism(mesh, specs), steps})),
        "ok");
  }

  static Values load(const Checkpoint &checkpoint, const TensorSpec &spec,
                     const Mesh &mesh, int64_t position) {
    Values values(getIotaShard(spec, mesh, position).size(), padding);
    EXPECT_EQ(getMessage(loadShard(checkpoint, spec, mesh, position,
                                   std::as_writable_bytes(std::span(values)))),
              "ok");
    return values;
  }

  /// Loads with the first dimension split over `size` devices.
  Values loadRows(TensorSpec spec, int64_t size, int64_t position) {
    Mesh mesh = *Mesh::create({{"t", size}});
    spec.layout = Layout::getReplicated(spec.shape.size());
    if (!spec.shape.empty())
      spec.layout.dims[0] = {mesh.getAxis(0)};
    Result<Checkpoint> checkpoint = Checkpoint::open(path);
    EXPECT_EQ(getMessage(checkpoint), "ok");
    return checkpoint ? load(*checkpoint, spec, mesh, position) : Values();
  }

  fs::path folder;
  std::string path;
};
} // namespace

TEST_F(CheckpointTest, H29FusedWeights) {
  Mesh mesh = *Mesh::create({{"t", 2}});
  TensorSpec qkv = getSpec("qkv", {12}, {{mesh.getAxis(0)}}, {0, {4, 4, 4}});
  save(mesh, {qkv});
  EXPECT_THAT(loadRows(qkv, 2, 0), ElementsAre(0, 1, 4, 5, 8, 9));
  EXPECT_THAT(loadRows(qkv, 4, 1), ElementsAre(1, 5, 9));
  EXPECT_THAT(loadRows(qkv, 1, 0),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST_F(CheckpointTest, H30ShortEmptyAndMissingShards) {
  Mesh mesh = *Mesh::create({{"x", 4}});
  TensorSpec table = getSpec("table", {5, 2}, {{mesh.getAxis(0)}, {}});
  save(mesh, {table});
  Checkpoint checkpoint = *Checkpoint::open(path);
  const std::vector<StoredShard> &shards = checkpoint.find("table")->shards;
  Shape rows;
  for (const StoredShard &shard : shards)
    rows.push_back(shard.slices.shape[0]);
  ASSERT_THAT(rows, ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(loadRows(table, 2, 0), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(loadRows(table, 2, 1), ElementsAre(6, 7, 8, 9, padding, padding));
  EXPECT_THAT(loadRows(table, 1, 0), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));

  fs::remove(shards[1].path);
  EXPECT_THAT(getMessage(Checkpoint::open(path)),
              AllOf(HasSubstr("tensor 'table': no shard holds [2:4, 0:2]"),
                    HasSubstr(shards[1].path)));
}

TEST_F(CheckpointTest, H31AxisOrderWithinADimension) {
  Mesh mesh = *Mesh::create({{"d", 2}, {"t", 2}});
  AxisRef d = mesh.getAxis(0), t = mesh.getAxis(1);
  TensorSpec saved = getSpec("v", {8}, {{t, d}});
  save(mesh, {saved});
  Checkpoint checkpoint = *Checkpoint::open(path);
  EXPECT_THAT(load(checkpoint, saved, mesh, 1), ElementsAre(4, 5));
  EXPECT_THAT(loadRows(saved, 1, 0), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(load(checkpoint, getSpec("v", {8}, {{d, t}}), mesh, 1),
              ElementsAre(2, 3));
}

TEST_F(CheckpointTest, H32TiedWeightsAndOptimizerState) {
  Mesh mesh = *Mesh::create({{"t", 2}});
  std::vector<TensorSpec> specs;
  for (const char *name : {"table", "table.m", "table.v"})
    specs.push_back(getSpec(name, {4, 2}, {{mesh.getAxis(0)}, {}}));
  specs[1].object = specs[2].object = ObjectType::Optimizer;

  // Both stages write the table, the last one first.
  Result<CheckpointWriter> writer = CheckpointWriter::begin(path, false);
  for (int64_t stage : {1, 0}) {
    for (TensorSpec &spec : specs)
      spec.stage = {stage, 2};
    for (int64_t position : {1, 0})
      ASSERT_EQ(getMessage(saveDevice(mesh, position, specs)), "ok");
  }
  std::vector<TensorSpec> reversed(specs.rbegin(), specs.rend());
  ASSERT_EQ(
      getMessage(writer->commit({reversed, getParallelism(mesh, specs), 7})),
      "ok");

  ReshardOptions options;
  options.tp = 4;
  options.pp = 1;
  options.overwrite = true;
  for (bool isResharded : {false, true}) {
    if (isResharded)
      ASSERT_EQ(getMessage(reshard(*Checkpoint::open(path), path, options)),
                "ok");
    Checkpoint checkpoint = *Checkpoint::open(path);
    EXPECT_EQ(checkpoint.step, 7);
    EXPECT_EQ(checkpoint.sizes.pp, isResharded ? 1 : 2);
    EXPECT_EQ(checkpoint.tensors.size(), 3u);
    for (int i = 0; i < 3; ++i)
      for (int row = 0; row < 4; ++row)
        EXPECT_THAT(loadRows(specs[i], 4, row),
                    ElementsAre(100 * i + 2 * row, 100 * i + 2 * row + 1));
  }
}

TEST_F(CheckpointTest, ADeviceTouchesOnlyItsOwnSlices) {
  Mesh mesh = *Mesh::create({{"dp", 2}, {"tp", 2}});
  std::vector specs = {getSpec("w", {4}, {{mesh.getAxis(1)}}),
                       getSpec("scale", {2}, {{}})};
  Result<CheckpointWriter> writer = CheckpointWriter::begin(path, false);
  Shape numFiles;
  for (int64_t position : {3, 2, 1, 0}) {
    ASSERT_EQ(getMessage(saveDevice(mesh, position, specs)), "ok");
    numFiles.push_back(std::ranges::count_if(
        fs::recursive_directory_iterator(writer->getDirectory()),
        [](const auto &entry) {
          return entry.path().extension() == ".safetensors";
        }));
  }
  EXPECT_THAT(numFiles, ElementsAre(0, 0, 1, 3));
  ASSERT_EQ(getMessage(writer->commit({specs, getParallelism(mesh, specs)})),
            "ok");

  Checkpoint checkpoint = *Checkpoint::open(path);
  EXPECT_EQ(checkpoint.sizes, (Parallelism{.tp = 2, .dp = 2}));
  fs::remove(checkpoint.find("w")->shards[0].path);
  EXPECT_THAT(load(checkpoint, specs[0], mesh, 3), ElementsAre(2, 3));
}

TEST_F(CheckpointTest, NothingAppearsUnlessEveryDeviceHasSaved) {
  Mesh mesh = *Mesh::create({{"tp", 2}});
  std::vector specs = {getSpec("w", {4}, {{mesh.getAxis(0)}})};
  {
    Result<CheckpointWriter> writer = CheckpointWriter::begin(path, false);
    EXPECT_THAT(getMessage(CheckpointWriter::begin(path, false)),
                HasSubstr("another process is writing"));
    ASSERT_EQ(getMessage(saveDevice(mesh, 0, specs)), "ok");
    EXPECT_THAT(
        getMessage(writer->commit({specs, getParallelism(mesh, specs)})),
        HasSubstr("tensor 'w': no shard holds [2:4]"));
  }
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(CheckpointTest, ACheckpointThatCannotTakeItsPlaceIsKept) {
  Mesh mesh = *Mesh::create({{"tp", 1}});
  std::vector specs = {getSpec("w", {4}, {{}})};
  std::string spare = path + ".new-" + std::to_string(getpid());
  {
    Result<CheckpointWriter> writer = CheckpointWriter::begin(path, false);
    ASSERT_EQ(getMessage(saveDevice(mesh, 0, specs)), "ok");
    fs::create_directories(fs::path(path) / "model");
    EXPECT_THAT(getMessage(writer->commit({specs, {}})),
                AllOf(HasSubstr("is never overwritten"), HasSubstr(spare)));
  }
  path = spare;
  EXPECT_THAT(loadRows(specs[0], 1, 0), ElementsAre(0, 1, 2, 3));
}

TEST_F(CheckpointTest, EveryNameThatIsAcceptedCanBeSaved) {
  for (const std::string &name :
       {std::string(161, 'w'), std::string("caf\xe9")})
    EXPECT_FALSE(checkSpec(getSpec(name, {}, {}))) << name;
  TensorSpec spec = getSpec("caf\xc3\xa9." + std::string(160, 'w'), {}, {});
  save(Mesh(), {spec});
  Rank last{65535, 65536};
  EXPECT_LE(fs::path(*getShardPath({ObjectType::Scheduler, spec.name,
                                    Ranks{last, last, last}}))
                .filename()
                .native()
                .size(),
            255u);
}

namespace {
class Generator {
public:
  explicit Generator(unsigned seed) : engine(seed) {}

  int64_t pick(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine() % (most - least + 1));
  }

  Mesh getMesh() {
    std::vector<MeshAxis> axes;
    for (const char *name : {"dp", "ep", "tp"})
      if (axes.empty() || pick(0, 2) > 0)
        axes.push_back({name, pick(1, 4)});
    return *Mesh::create(axes);
  }

  /// Uses axes and sub-axes in any order, and leaves some out.
  void shard(TensorSpec &spec, const Mesh &mesh) {
    int64_t rank = std::ssize(spec.shape);
    spec.layout = Layout::getReplicated(rank);
    spec.chunks = {};
    if (rank == 0)
      return;
    for (unsigned i = 0; i < mesh.getAxes().size(); ++i) {
      AxisRef axis = mesh.getAxis(i);
      bool isCut = mesh.getAxes()[i].size == 4 && pick(0, 1);
      for (AxisRef part : isCut ? AxisList{axis.takeMajor(2), axis.dropMajor(2)}
                                : AxisList{axis}) {
        AxisList &axes = spec.layout.dims[pick(0, rank - 1)];
        if (pick(0, 3) > 0)
          axes.insert(axes.begin() + pick(0, std::ssize(axes)), part);
      }
    }
    if (pick(0, 1))
      return;
    spec.chunks.dim = pick(0, rank - 1);
    for (int64_t rest = spec.shape[spec.chunks.dim]; rest > 0;)
      rest -= spec.chunks.sizes.emplace_back(pick(1, rest));
  }

private:
  std::mt19937 engine;
};
} // namespace

TEST_F(CheckpointTest, RandomShardingsLoadOnAnyMesh) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Generator random(seed);
    Mesh mesh = random.getMesh();
    Shape shape(random.pick(0, 3));
    for (int64_t &extent : shape)
      extent = random.pick(0, 30) == 0 ? 0 : random.pick(1, 11);
    TensorSpec spec = getSpec("layers.0.w", shape, {});
    random.shard(spec, mesh);
    ASSERT_NO_FATAL_FAILURE(save(mesh, {spec}));

    if (seed % 2 == 1) {
      ReshardOptions options;
      options.tp = random.pick(1, 5);
      options.ep = random.pick(1, 2);
      options.overwrite = true;
      ASSERT_EQ(getMessage(reshard(*Checkpoint::open(path), path, options)),
                "ok");
    }

    Result<Checkpoint> checkpoint = Checkpoint::open(path);
    ASSERT_EQ(getMessage(checkpoint), "ok");
    mesh = random.getMesh();
    random.shard(spec, mesh);
    for (int64_t position = 0; position < mesh.getNumDevices(); ++position)
      ASSERT_EQ(load(*checkpoint, spec, mesh, position),
                getIotaShard(spec, mesh, position));
  }
}

TEST_F(CheckpointTest, TensorsLargerThanTheBufferAreCopiedInBlocks) {
  Mesh mesh = *Mesh::create({{"tp", 2}});
  for (const Shape &shape : {Shape{2101, 1301}, Shape{2, 2'200'001}}) {
    TensorSpec spec = getSpec("w", shape, {{}, {mesh.getAxis(0)}},
                              {1, {shape[1] - 100, 100}});
    save(mesh, {spec});
    ReshardOptions options;
    options.tp = 1;
    options.overwrite = true;
    ASSERT_EQ(getMessage(reshard(*Checkpoint::open(path), path, options)),
              "ok");
    Values expected(shape[0] * shape[1]);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_TRUE(loadRows(spec, 1, 0) == expected);
  }
}

static void flipBit(const std::string &path, uint64_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  auto position = static_cast<std::streamoff>(offset);
  auto byte = static_cast<char>(file.seekg(position).get() ^ 1);
  file.seekp(position).put(byte);
}

TEST_F(CheckpointTest, NoByteOfAShardChangesUnnoticed) {
  Mesh mesh = *Mesh::create({{"tp", 3}});
  save(mesh, {getSpec("w", {4}, {{mesh.getAxis(0)}})});
  Checkpoint intact = *Checkpoint::open(path);
  // The last shard is empty.
  for (const StoredShard &shard : intact.find("w")->shards) {
    for (int64_t offset = 0; offset < shard.identity.size; ++offset) {
      flipBit(shard.path, offset);
      Result<Checkpoint> damaged = Checkpoint::open(path);
      EXPECT_FALSE(damaged && verify(*damaged)) << shard.path << ":" << offset;
      flipBit(shard.path, offset);
    }
  }
  EXPECT_EQ(getMessage(verify(*Checkpoint::open(path))), "ok");
}

TEST_F(CheckpointTest, ADeviceChecksTheBlocksThatItReads) {
  // A row is as long as a block, but the header shifts it.
  TensorSpec spec = getSpec("w", {4, 1 << 20}, {{}, {}});
  save(Mesh(), {spec});
  StoredShard shard = Checkpoint::open(path)->find("w")->shards.front();
  flipBit(shard.path, 3 * (4 << 20) + shard.dataOffset - 1);

  Checkpoint checkpoint = *Checkpoint::open(path);
  Mesh mesh = *Mesh::create({{"tp", 4}});
  spec.layout.dims[0] = {mesh.getAxis(0)};
  std::vector<std::byte> row(4 << 20);
  EXPECT_EQ(getMessage(loadShard(checkpoint, spec, mesh, 1, row)), "ok");
  EXPECT_THAT(getMessage(loadShard(checkpoint, spec, mesh, 2, row)),
              HasSubstr("does not match its checksum"));
}

TEST(PathsTest, NamesRoundTrip) {
  ShardName name{ObjectType::Optimizer, "a.model_b.weight_scale",
                 Ranks{{1, 2}, {10, 16}, {2, 3}}};
  EXPECT_EQ(*getShardPath(name),
            "a/model_b/optimizer_weight_scale_pp-rank-1-of-2_tp-rank-10-of-16_"
            "exp-rank-2-of-3.safetensors");
  EXPECT_EQ(*parseShardPath(*getShardPath(name)), name);
  for (const char *tensor :
       {"", "/etc/w", "a/../../w", "a..w", ".w", "w_pp-rank-0-of-1"})
    EXPECT_THAT(getMessage(getShardPath({ObjectType::Model, tensor, {}})),
                HasSubstr("cannot be a path inside the checkpoint"));
  EXPECT_FALSE(
      parseShardPath("model_w_pp-rank-0-of-1_tp-rank-2-of-2.safetensors"));
}
