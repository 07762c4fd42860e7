//===- Dataset.cpp - A batch for each step --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Dataset.h"
#include "Runtime/Activities.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <strings.h>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;
namespace fs = std::filesystem;

static bool hasSteps(const TensorFile::Entry &entry, const Port &port) {
  return entry.shape.size() == port.shape.size() + 1;
}

static ShapeSpan getBatchShape(const TensorFile::Entry &entry,
                               const Port &port) {
  return ShapeSpan(entry.shape).subspan(hasSteps(entry, port) ? 1 : 0);
}

Result<HostTensor> Batch::readTile(const Port &port, const Mesh &mesh,
                                   int64_t device) const {
  const TensorFile::Entry &entry = file.getEntries().at(port.name);
  ShapeSpan shape = getBatchShape(entry, port);
  uint64_t start = row * *getByteSize(port.type, shape);
  return readShard(
      port.type, shape, port.layout, mesh, device,
      [&](size_t offset, std::span<std::byte> target) {
        return file.read(entry, start + offset, target);
      },
      port.chunks);
}

//===----------------------------------------------------------------------===//
// Finding the files
//===----------------------------------------------------------------------===//

/// Hidden files are unfinished copies, or what macOS adds to an archive.
static bool isDataFile(const fs::path &path) {
  return !path.filename().string().starts_with('.') &&
         strcasecmp(path.extension().c_str(), ".safetensors") == 0;
}

/// Text that sorts `step-2` before `step-10`, with or without leading zeros.
static std::string getSortKey(const fs::path &path) {
  constexpr std::string_view digits = "0123456789";
  constexpr size_t numberWidth = 255;
  std::string name = path.stem(), key;
  for (size_t begin = 0; begin < name.size();) {
    size_t end = std::min(name.find_first_not_of(digits, begin), name.size());
    if (end == begin)
      ++end;
    else
      key.append(numberWidth - std::min(end - begin, numberWidth), '0');
    key.append(name, begin, end - begin);
    begin = end;
  }
  return key;
}

static Result<std::vector<std::string>> listFiles(const std::string &path) {
  std::error_code error;
  if (!fs::is_directory(path, error))
    return std::vector{path};
  std::set<std::pair<std::string, std::string>> sorted;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error))
    if (isDataFile(*entry))
      sorted.emplace(getSortKey(*entry), entry->path());
  if (error)
    return Error{path + ": cannot read: " + error.message()};
  if (sorted.empty())
    return Error{path + ": the folder has no .safetensors file"};
  std::vector<std::string> files;
  files.reserve(sorted.size());
  for (const auto &[key, file] : sorted)
    files.push_back(file);
  return files;
}

bool Dataset::includes(const std::string &path, const std::string &file) {
  std::error_code ignored;
  if (isDataFile(file) &&
      fs::equivalent(fs::absolute(file, ignored).parent_path(), path, ignored))
    return true;
  Result<std::vector<std::string>> files = listFiles(path);
  return files && std::ranges::any_of(*files, [&](const std::string &own) {
           return fs::equivalent(own, file, ignored);
         });
}

static Result<TensorFile> openDataFile(const std::string &path) {
  // Opening a pipe could block for ever.
  if (std::error_code ignored; fs::is_other(path, ignored))
    return Error{path + " is not a regular file, so the devices cannot each "
                        "read their tiles"};
  return TensorFile::open(path);
}

//===----------------------------------------------------------------------===//
// Matching them with the program
//===----------------------------------------------------------------------===//

Status Dataset::findArguments(const TensorFile &first, const Program &program) {
  std::vector<Port> ports = program.getInputs();
  for (const auto &[name, entry] : first.getEntries())
    if (std::ranges::count(ports, name, &Port::name) == 0)
      unused.push_back(name);
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port &port = ports[index];
    if (!first.getEntries().contains(port.name))
      continue;
    if (index >= program.main.signature.arguments.size() ||
        std::ranges::count(program.parameters, index) > 0)
      return errorAt(port.site, "'" + port.name + "' is trained, so " +
                                    first.getPath() +
                                    " cannot set it in each step; give its "
                                    "first value by --inputs or --load");
    arguments.emplace(index, port);
  }
  if (arguments.empty())
    return Error{"no argument is named like a tensor of " + first.getPath() +
                 "; it has " + first.listNames()};
  return ok();
}

Result<int64_t> Dataset::countBatches(const TensorFile &file) const {
  std::optional<int64_t> count;
  for (const auto &[index, port] : arguments) {
    auto found = file.getEntries().find(port.name);
    if (found == file.getEntries().end())
      return errorAt(port.site, file.getPath() + " has no tensor '" +
                                    port.name + "', as " + files.front() +
                                    " does; it has " + file.listNames());
    const TensorFile::Entry &entry = found->second;
    std::string subject = "'" + port.name + "' in " + file.getPath();
    if (entry.type != port.type || !port.allows(getBatchShape(entry, port)))
      return errorAt(port.site,
                     subject + " is a " +
                         entry.type.formatTensorType(entry.shape) +
                         ", but the program takes a " +
                         formatTensorType(port.type, port.shape) +
                         ", or several along a leading dimension of steps");
    if (Status status = port.checkDivides(getBatchShape(entry, port)); !status)
      return errorAt(port.site,
                     file.getPath() + ": " + status.getError().message);
    int64_t own = hasSteps(entry, port) ? entry.shape.front() : 1;
    if (count && *count != own)
      return errorAt(port.site, subject + " holds " + std::to_string(own) +
                                    " step(s), but '" +
                                    arguments.begin()->second.name +
                                    "' holds " + std::to_string(*count));
    count = own;
  }
  return count.value_or(0);
}

Result<Dataset> Dataset::open(const std::string &path, const Program &program) {
  Result<std::vector<std::string>> files = listFiles(path);
  if (!files)
    return files.getError();
  Dataset data;
  data.files = std::move(*files);
  int64_t total = 0;
  for (const std::string &name : data.files) {
    Result<TensorFile> file = openDataFile(name);
    if (!file)
      return file.getError();
    if (data.ends.empty())
      if (Status status = data.findArguments(*file, program); !status)
        return status.getError();
    // It would be ignored, though the user means it to change.
    for (size_t index = 0; const Port &port : program.main.signature.arguments)
      if (!data.arguments.contains(index++) &&
          file->getEntries().contains(port.name))
        return errorAt(port.site, name + " has the tensor '" + port.name +
                                      "', but " + data.files.front() +
                                      " does not");
    Result<int64_t> count = data.countBatches(*file);
    if (!count)
      return count.getError();
    if (__builtin_add_overflow(total, *count, &total))
      return Error{name + ": the number of steps overflows"};
    data.ends.push_back(total);
  }
  if (total == 0)
    return Error{path + " holds no batch"};
  return data;
}

void Dataset::warnOfUnused() const {
  if (!unused.empty())
    printWarning("the program does not use " + std::to_string(unused.size()) +
                 " tensor(s) of " + files.front() + ", such as '" +
                 unused.front() + "'");
}

Result<Batch> Dataset::openBatch(int64_t index) const {
  size_t place = std::ranges::upper_bound(ends, index) - ends.begin();
  int64_t begin = place == 0 ? 0 : ends[place - 1];
  Result<TensorFile> file = openDataFile(files[place]);
  if (!file)
    return file.getError();
  Result<int64_t> count = countBatches(*file);
  if (!count)
    return count.getError();
  if (*count != ends[place] - begin)
    return Error{files[place] + " has changed since the run began"};
  return Batch(std::move(*file), index - begin);
}
