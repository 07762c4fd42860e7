//===- mw-launch.cpp - Runs a program that is compiled already ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Run.h"
#include "Support/HostMemory.h"

#include <algorithm>
#include <filesystem>

using namespace meshwright;
using namespace meshwright::execution;

static void printHelp() {
  std::puts("Runs a program that 'mw-run --emit FOLDER' has compiled\n\n"
            "USAGE: mw-launch [options] FOLDER\n");
  for (const RunFlag &flag : getRunFlags()) {
    std::string usage = "--" + std::string(flag.name);
    if (!flag.valueName.empty())
      usage += "=<" + std::string(flag.valueName) + ">";
    std::printf("  %-22s %s\n", usage.c_str(), std::string(flag.help).c_str());
  }
}

/// Takes flags as mw-run does: with one dash or two, and the value after an
/// equals sign or in the next word.
static Status launch(std::span<char *> words) {
  RunOptions options;
  std::vector<std::string> folders;
  for (auto next = words.begin(); next != words.end();) {
    std::string_view word = *next++;
    if (word == "--") {
      folders.insert(folders.end(), next, words.end());
      break;
    }
    if (!word.starts_with('-')) {
      folders.emplace_back(word);
      continue;
    }
    std::string_view name = word.substr(0, word.find('='));
    std::string_view value =
        word.substr(std::min(name.size() + 1, word.size()));
    bool hasValue = name.size() != word.size();
    name.remove_prefix(name.starts_with("--") ? 2 : 1);
    if (name == "help" || name == "h") {
      printHelp();
      return ok();
    }
    if (name == "version") {
      std::puts(MESHWRIGHT_VERSION);
      return ok();
    }
    auto flag = std::ranges::find(getRunFlags(), name, &RunFlag::name);
    if (flag == getRunFlags().end())
      return Error{"unknown option '" + std::string(word) +
                   "'; try --help. Options of the compiler go to mw-run"};
    if (!hasValue && !flag->valueName.empty() && next != words.end())
      value = *next++;
    if (Status status = flag->apply(value, options); !status)
      return status;
  }
  if (folders.size() != 1)
    return Error{"give the folder of one program; try --help"};

  std::error_code ignored;
  return runFolder(folders.front(),
                   std::filesystem::read_symlink("/proc/self/exe", ignored),
                   options);
}

int main(int argc, char **argv) {
  installOutOfMemoryHandler();
  return finishTool(launch({argv + 1, argv + argc}));
}
