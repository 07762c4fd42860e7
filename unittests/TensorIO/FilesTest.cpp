//===- FilesTest.cpp - Tensor files and output files ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"
#include "Support/OutputFile.h"
#include "TensorIO/Safetensors.h"
#include "TensorIO/TensorFile.h"

#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::runtime;
using enum ElementType;
namespace fs = std::filesystem;

static Result<NamedTensors> readSafetensors(const std::string &path) {
  Result<TensorFile> file = TensorFile::open(path);
  if (!file)
    return file.getError();
  NamedTensors tensors;
  for (const auto &[name, entry] : file->getEntries()) {
    HostTensor tensor =
        *HostTensor::create(*entry.type.getElementType(), entry.shape);
    if (Status status = file->read(entry, 0, tensor.getBytes()); !status)
      return status.getError();
    tensors.emplace(name, std::move(tensor));
  }
  return tensors;
}

namespace {
class FilesTest : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = fs::path(testing::TempDir()) / "meshwright-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "file";
  }
  void TearDown() override { fs::remove_all(folder); }

  std::string getContents() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  Result<NamedTensors> parse(const std::string &contents) const {
    std::ofstream(path, std::ios::binary) << contents;
    return readSafetensors(path);
  }

  fs::path folder;
  std::string path;
};
} // namespace

static std::string frame(const std::string &header, const std::string &data) {
  uint64_t size = header.size();
  return std::string(reinterpret_cast<char *>(&size), 8) + header + data;
}

static std::string getDescriptorPath(int fd) {
  return "/dev/fd/" + std::to_string(fd);
}

TEST_F(FilesTest, EveryTypeRoundTrips) {
  NamedTensors tensors;
  for (ElementType type :
       {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64})
    tensors.emplace(getName(type), *HostTensor::createRandom(type, {3, 1}, 7));
  tensors.emplace("scalar \"é\"\n", *HostTensor::createRandom(F32, {}, 7));
  tensors.emplace("empty", *HostTensor::create(F32, {0, 4}));
  ASSERT_EQ(getMessage(writeSafetensors(path, tensors)), "ok");
  Result<NamedTensors> read = readSafetensors(path);
  ASSERT_EQ(getMessage(read), "ok");
  EXPECT_EQ(*read, tensors);
}

TEST_F(FilesTest, ReadsAnotherWritersFile) {
  Result<NamedTensors> read = parse(frame(R"({"__metadata__": {"format": "pt"},
    "a": {"dtype": "BOOL", "shape": [1], "data_offsets": [2, 3]},
    "b": {"dtype": "I16", "shape": [], "data_offsets": [0, 2]}}  )",
                                          "\xFE\xFF\x02"));
  ASSERT_EQ(getMessage(read), "ok");
  EXPECT_THAT(getValues(read->at("a")), ElementsAre(1));
  EXPECT_THAT(getValues(read->at("b")), ElementsAre(-2));
}

TEST_F(FilesTest, EveryTruncationIsReported) {
  ASSERT_TRUE(writeSafetensors(path, {{"a", *HostTensor::create(F32, {3})}}));
  std::string whole = getContents();
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT(getMessage(parse(whole.substr(0, size))),
                HasSubstr(path + ": the file is truncated"));
  EXPECT_THAT(getMessage(parse(whole + "x")), HasSubstr("continues after"));
}

TEST_F(FilesTest, MalformedEntries) {
  const std::pair<const char *, const char *> cases[] = {
      {"3", "'dtype' must be"},
      {R"({"dtype":"F4"})", "tensor 'a': unsupported dtype 'F4'"},
      {R"({"dtype":"U8","shape":[-1]})", "'shape' must be"},
      {R"({"dtype":"U8","shape":[1.5]})", "'shape' must be"},
      {R"({"dtype":"U8","shape":[4294967296,4294967296]})", "overflows"},
      {R"({"dtype":"U8","shape":[1]})", "'data_offsets' must be"},
      {R"({"dtype":"U8","shape":[1],"data_offsets":[1,0]})", "in that order"},
      {R"({"dtype":"U8","shape":[1],"data_offsets":[0,2]})", "span 2 bytes"},
      {R"({"dtype":"U8","shape":[1],"data_offsets":[1,2]})", "at offset 1"},
      {R"({"dtype":"U8","shape":[1000000000000],
           "data_offsets":[0,1000000000000]})",
       "truncated in tensor 'a'"}};
  for (auto [entry, message] : cases)
    EXPECT_THAT(
        getMessage(parse(frame(std::string("{\"a\":") + entry + "}", "xx"))),
        HasSubstr(message));
}

TEST_F(FilesTest, OtherKindsOfFile) {
  EXPECT_THAT(getMessage(readSafetensors(path)), HasSubstr("No such file"));
  EXPECT_THAT(getMessage(readSafetensors(folder)), HasSubstr("Is a directory"));
  EXPECT_THAT(getMessage(parse("func.func @main()")),
              HasSubstr("claims a header of"));
  for (const char *header : {"", "[]", "{"})
    EXPECT_THAT(getMessage(parse(frame(header, ""))),
                HasSubstr("not a JSON object"));
}

TEST_F(FilesTest, RefusesNamesThatTheFormatCannotHold) {
  HostTensor tensor = *HostTensor::create(F32, {});
  EXPECT_THAT(getMessage(writeSafetensors(path, {{"\xFF", tensor}})),
              HasSubstr("UTF-8"));
  EXPECT_THAT(getMessage(writeSafetensors(path, {{"__metadata__", tensor}})),
              HasSubstr("reserved"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(FilesTest, AFailedWriteKeepsTheOldFile) {
  ASSERT_TRUE(writeFile(path, "old"));
  rlimit original;
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  rlimit small{4, original.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  Status status = writeFile(path, "much longer");
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &original), 0);

  EXPECT_EQ(getMessage(status), path + ": cannot write: File too large");
  EXPECT_EQ(getContents(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  EXPECT_THAT(getMessage(writeFile(folder / "no" / "file", "")),
              HasSubstr("No such file"));
  EXPECT_THAT(getMessage(writeFile(folder, "")), HasSubstr("Is a directory"));
}

TEST_F(FilesTest, WritingKeepsLinksAndPermissions) {
  ASSERT_TRUE(writeFile(path, "old"));
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink("file", folder / "link");
  ASSERT_TRUE(writeFile(folder / "link", "new"));
  EXPECT_EQ(getContents(), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);

  fs::create_symlink("loop", folder / "loop");
  EXPECT_THAT(getMessage(writeFile(folder / "loop", "")),
              HasSubstr("symbolic links"));
}

TEST_F(FilesTest, ARedirectedDescriptorIsWrittenInPlace) {
  // This is what /dev/stdout is under a shell's `>>`.
  ASSERT_TRUE(writeFile(path, "old,"));
  int fd = open(path.c_str(), O_WRONLY | O_APPEND);
  fs::create_symlink(getDescriptorPath(fd), folder / "stdout");
  EXPECT_TRUE(writeFile(folder / "stdout", "new"));
  close(fd);
  EXPECT_EQ(getContents(), "old,new");
}

TEST_F(FilesTest, ASpecialFileIsNotReplaced) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_TRUE(writeFile(path, "abc"));
  char text[8] = {};
  EXPECT_EQ(read(fd, text, sizeof(text)), 3);
  close(fd);
  EXPECT_TRUE(fs::is_fifo(path));
}

TEST_F(FilesTest, Pipes) {
  NamedTensors tensors = {{"a", *HostTensor::createRandom(F32, {3}, 1)}};
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_TRUE(writeSafetensors(getDescriptorPath(ends[1]), tensors));
  close(ends[1]);
  Result<NamedTensors> read = readSafetensors(getDescriptorPath(ends[0]));
  close(ends[0]);
  ASSERT_EQ(getMessage(read), "ok");
  EXPECT_EQ(*read, tensors);

  ASSERT_EQ(pipe(ends), 0);
  close(ends[0]);
  EXPECT_THAT(getMessage(writeFile(getDescriptorPath(ends[1]), "x")),
              HasSubstr("Broken pipe"));
  close(ends[1]);
}
