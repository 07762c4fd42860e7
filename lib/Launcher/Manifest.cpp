//===- Manifest.cpp - The folder of a compiled program --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Compiled code trusts its signature, and the loader trusts a library. So each
// has a checksum, and a folder that was cut short, mixed or edited is refused.
//
//===----------------------------------------------------------------------===//

#include "Launcher/Manifest.h"
#include "Launcher/CpuSupport.h"
#include "Runtime/Cuda/CudaBackend.h"
#include "Runtime/Library.h"
#include "Support/OutputFile.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;
using nlohmann::json;
namespace fs = std::filesystem;

static constexpr std::string_view formatName = "meshwright-program";
/// Also stands for the entry point's words and the runtime's functions.
static constexpr int formatVersion = 2;

static Result<std::string> readFile(const fs::path &path) {
  std::error_code error;
  uintmax_t size = fs::file_size(path, error);
  std::string text(error ? 0 : size, '\0');
  if (error || !std::ifstream(path, std::ios::binary)
                    .read(text.data(), std::ssize(text)))
    return Error{path.string() + ": cannot read: " +
                 (error ? error.message() : std::strerror(errno))};
  return text;
}

/// FNV-1a, which guards against accidents only.
static std::string getChecksum(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (unsigned char byte : bytes)
    hash = (hash ^ byte) * 0x100000001B3;
  return std::to_string(hash);
}

static std::string dump(const json &value, int indent = -1) {
  // A source's path need not be UTF-8.
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

static std::string getArchitecture() {
  utsname host{};
  uname(&host);
  return host.machine;
}

static std::vector<Function *> getFunctions(Program &program) {
  std::vector<Function *> functions = {&program.main};
  if (program.update)
    functions.push_back(&*program.update);
  return functions;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static json encode(AxisSpan axes) {
  json list = json::array();
  for (const AxisRef &axis : axes)
    list.push_back({axis.axis, axis.preSize, axis.size});
  return list;
}

static json encode(const std::vector<Port> &ports) {
  json list = json::array();
  for (const Port &port : ports) {
    json shape = json::array(), dims = json::array();
    for (int64_t extent : port.shape)
      shape.push_back(extent == dynamicExtent ? json() : json(extent));
    for (const AxisList &axes : port.layout.dims)
      dims.push_back(encode(axes));
    list.push_back(
        {{"name", port.name},
         {"type", getName(port.type)},
         {"shape", shape},
         {"dims", dims},
         {"unreduced", encode(port.layout.unreduced)},
         {"combiner", getName(port.layout.combiner)},
         {"chunks", {{"dim", port.chunks.dim}, {"sizes", port.chunks.sizes}}},
         {"size_hint", port.sizeHint},
         {"stage_axis", encode({&port.holders.axis, 1})},
         {"ranks", port.holders.ranks},
         {"scalar", port.isScalar},
         {"site", port.site}});
  }
  return list;
}

static json encode(const Function &function) {
  return {{"library", function.library},
          {"arguments", encode(function.signature.arguments)},
          {"results", encode(function.signature.results)}};
}

static json encode(const Program &program) {
  json axes = json::array();
  for (const MeshAxis &axis : program.getMesh().getAxes())
    axes.push_back({{"name", axis.name}, {"size", axis.size}});
  return {{"axes", axes},
          {"device_ids", program.getMesh().getDeviceIds()},
          {"trains", program.trains},
          {"gradients", program.returnsGradients},
          {"parameters", program.parameters},
          {"main", encode(program.main)},
          {"update", program.update ? encode(*program.update) : json()}};
}

Status execution::writeManifest(const std::string &folder,
                                const Bundle &bundle) {
  json manifest = {
      {"format", formatName},
      {"version", formatVersion},
      {"target", bundle.target == Target::Cuda ? "cuda" : "cpu"},
      {"architecture", getArchitecture()},
      {"program", encode(bundle.program)},
      {"reference", bundle.reference ? encode(*bundle.reference) : json()},
      {"was_partitioned", bundle.wasPartitioned},
      {"tolerance", bundle.tolerance},
      {"steps", bundle.steps},
      {"fingerprint", bundle.fingerprint},
      {"mesh_site", bundle.meshSite},
      {"first_site", bundle.firstSite}};
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".so")
      continue;
    Result<std::string> bytes = readFile(entry);
    if (!bytes)
      return bytes.getError();
    manifest["libraries"][entry.path().filename()] = getChecksum(*bytes);
  }
  manifest["checksum"] = getChecksum(dump(manifest));
  return writeFile(fs::path(folder) / manifestName, dump(manifest, 1) + "\n");
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static AxisList decodeAxes(const json &list) {
  AxisList axes;
  for (const json &axis : list)
    axes.push_back({axis.at(0), axis.at(1), axis.at(2)});
  return axes;
}

static ElementType decodeType(const std::string &name) {
  if (std::optional<ElementType> type = parseElementType(name))
    return *type;
  throw std::invalid_argument("unknown type " + name);
}

static std::vector<Port> decodePorts(const json &list) {
  std::vector<Port> ports;
  for (const json &entry : list) {
    Port port{entry.at("name"),
              decodeType(entry.at("type")),
              {},
              {},
              entry.at("scalar"),
              entry.at("site"),
              {entry.at("chunks").at("dim"),
               entry.at("chunks").at("sizes").get<Shape>()},
              entry.value("size_hint", Shape())};
    if (entry.contains("ranks"))
      port.holders = {decodeAxes(entry.at("stage_axis")).at(0),
                      entry.at("ranks")};
    for (const json &extent : entry.at("shape"))
      port.shape.push_back(extent.is_null() ? dynamicExtent
                                            : extent.get<int64_t>());
    for (const json &axes : entry.at("dims"))
      port.layout.dims.push_back(decodeAxes(axes));
    port.layout.setUnreduced(
        decodeAxes(entry.at("unreduced")),
        parseCombiner(entry.at("combiner").get<std::string>()).value());
    ports.push_back(std::move(port));
  }
  return ports;
}

static Program decodeProgram(const json &entry) {
  std::vector<MeshAxis> axes;
  for (const json &axis : entry.at("axes"))
    axes.push_back({axis.at("name"), axis.at("size")});
  Result<Mesh> mesh = Mesh::create(axes, entry.at("device_ids"));
  if (!mesh)
    throw std::invalid_argument(mesh.getError().message);
  auto decodeFunction = [&](const json &function) {
    return Function{{*mesh, decodePorts(function.at("arguments")),
                     decodePorts(function.at("results"))},
                    nullptr,
                    function.at("library")};
  };
  Program program{decodeFunction(entry.at("main")), entry.at("trains"),
                  entry.at("parameters"), std::nullopt};
  program.returnsGradients = entry.value("gradients", program.trains);
  if (!entry.at("update").is_null())
    program.update = decodeFunction(entry.at("update"));
  return program;
}

/// Throws for what only a manifest with a forged checksum can hold.
static Result<Bundle> decodeBundle(const fs::path &folder, json manifest) {
  std::string path = folder / manifestName;
  if (!manifest.is_object() || manifest["format"] != formatName)
    return Error{path + ": not the manifest of a compiled program"};
  if (manifest["version"] != formatVersion)
    return Error{path + ": the format has version " +
                 dump(manifest["version"]) + ", but this launcher reads " +
                 "version " + std::to_string(formatVersion)};
  json checksum = manifest["checksum"];
  manifest.erase("checksum");
  if (checksum != getChecksum(dump(manifest)))
    return Error{path + ": the file has changed since it was written"};
  if (manifest.at("architecture") != getArchitecture())
    return Error{path + ": the program is for " +
                 dump(manifest["architecture"]) + ", but this machine is " +
                 getArchitecture()};
  for (const auto &[name, expected] : manifest.at("libraries").items()) {
    Result<std::string> bytes = readFile(folder / name);
    if (!bytes)
      return bytes.getError();
    if (expected != getChecksum(*bytes))
      return Error{(folder / name).string() +
                   ": not the file that the manifest was written for"};
  }

  Bundle bundle;
  bundle.target = manifest.at("target") == "cuda" ? Target::Cuda : Target::Cpu;
  bundle.program = decodeProgram(manifest.at("program"));
  if (!manifest.at("reference").is_null())
    bundle.reference = decodeProgram(manifest.at("reference"));
  bundle.wasPartitioned = manifest.at("was_partitioned");
  bundle.tolerance = manifest.at("tolerance");
  bundle.steps = manifest.at("steps");
  bundle.fingerprint = manifest.at("fingerprint");
  bundle.meshSite = manifest.at("mesh_site");
  bundle.firstSite = manifest.at("first_site");
  return bundle;
}

bool execution::hasManifest(const std::string &folder) {
  Result<std::string> text = readFile(fs::path(folder) / manifestName);
  return text && text->find(formatName) != std::string::npos;
}

Result<Bundle> execution::readManifest(const std::string &folder) {
  fs::path path = fs::path(folder) / manifestName;
  Result<std::string> text = readFile(path);
  if (!text)
    return Error{text.getError().message +
                 "; 'mw-run --emit' makes the folder of a program"};
  try {
    return decodeBundle(folder, json::parse(*text));
  } catch (const std::exception &error) {
    return Error{path.string() + ": not a valid manifest: " + error.what()};
  }
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

static Status load(const fs::path &folder, Function &function,
                   const std::vector<Symbol> &symbols) {
  std::string path = fs::path(".") / folder / function.library;
  Result<Library> library = Library::open({path});
  if (!library) {
    const std::string &reason = library.getError().message;
    return Error{"cannot load the program: " + reason +
                 (reason.ends_with("ncclAlltoAll")
                      ? "; an all-to-all needs NCCL 2.28.3 or later"
                      : "")};
  }
  const char **names = nullptr;
  void **slots = nullptr;
  library->bind(function.entry, "mw_entry");
  library->bind(names, importNamesSymbol.data());
  library->bind(slots, importsSymbol.data());
  if (Status status = library->getStatus(); !status)
    return status;
  for (; *names; ++names, ++slots) {
    auto symbol =
        std::ranges::find(symbols, std::string_view(*names), &Symbol::name);
    if (symbol == symbols.end())
      return Error{path + " needs " + *names + ", which this launcher lacks"};
    *slots = symbol->address;
  }
  return ok();
}

Status execution::loadCode(const std::string &folder, Bundle &bundle) {
  auto loadProgram = [&](Program &program, const std::vector<Symbol> &symbols) {
    for (Function *function : getFunctions(program))
      if (Status status = load(folder, *function, symbols); !status)
        return status;
    return ok();
  };
  std::vector<Symbol> symbols = getCpuSymbols();
  if (bundle.reference)
    if (Status status = loadProgram(*bundle.reference, symbols); !status)
      return status;
  if (bundle.target == Target::Cuda)
    std::ranges::copy(getCudaSymbols(), std::back_inserter(symbols));
  return loadProgram(bundle.program, symbols);
}
