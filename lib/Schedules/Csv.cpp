//===- Csv.cpp - Schedules in PyTorch's CSV form --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Text.h"
#include "meshwright/Schedules/Schedule.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <ranges>

using namespace meshwright;
using namespace meshwright::pipeline;

/// In the order of `ActionKind`.
static constexpr std::array<std::string_view, 8> spellings = {
    "F", "I", "W", "B", "SEND_F", "RECV_F", "SEND_B", "RECV_B"};
static constexpr std::array<std::string_view, 3> fsdpSpellings = {
    "UNSHARD", "RESHARD", "REDUCE_GRAD"};
static constexpr std::string_view overlapSuffix = ")OVERLAP_F_B";
static constexpr std::string_view digits = "0123456789";

std::string Action::str() const {
  return std::to_string(stage) +
         std::string(spellings[static_cast<size_t>(kind)]) +
         std::to_string(microbatch);
}

std::string Schedule::printCsv() const {
  std::string text;
  for (const ActionList &actions : ranks) {
    for (size_t i = 0; i < actions.size(); ++i) {
      if (actions[i].joinsNext) {
        text += "(" + actions[i].str() + ";" + actions[i + 1].str();
        text += overlapSuffix;
        ++i;
      } else {
        text += actions[i].str();
      }
      text += i + 1 == actions.size() ? '\n' : ',';
    }
  }
  return text;
}

static std::string_view trim(std::string_view text, std::string_view junk) {
  size_t first = text.find_first_not_of(junk);
  if (first == std::string_view::npos)
    return {};
  return text.substr(first, text.find_last_not_of(junk) - first + 1);
}

static bool parseNumber(std::string_view text, int32_t &number) {
  const char *end = text.data() + text.size();
  auto [rest, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && rest == end;
}

/// Appends the pass that `cell` names, if any. Returns false if it is no
/// action.
static bool parseAction(std::string_view cell, ActionList &actions) {
  std::string_view word = trim(cell, digits);
  if (std::ranges::find(fsdpSpellings, word) != fsdpSpellings.end())
    return true;
  const auto *spelling = std::ranges::find(spellings, word);
  if (spelling == spellings.end())
    return false;
  Action action{static_cast<ActionKind>(spelling - spellings.begin()), 0, 0};
  size_t start = cell.find(word);
  if (!parseNumber(cell.substr(0, start), action.stage) ||
      !parseNumber(cell.substr(start + word.size()), action.microbatch))
    return false;
  if (!action.isTransfer())
    actions.push_back(action);
  return true;
}

static bool parseCell(std::string_view cell, ActionList &actions) {
  if (!cell.starts_with('(') || !cell.ends_with(overlapSuffix))
    return cell.empty() || parseAction(cell, actions);
  cell = cell.substr(1, cell.size() - 1 - overlapSuffix.size());
  size_t middle = cell.find(';'), first = actions.size();
  if (middle == std::string_view::npos ||
      !parseAction(trim(cell.substr(0, middle), " "), actions) ||
      !parseAction(trim(cell.substr(middle + 1), " "), actions) ||
      actions.size() != first + 2)
    return false;
  actions[first].joinsNext = true;
  return true;
}

Result<Schedule> Schedule::parseCsv(std::string_view text) {
  constexpr size_t maxQuoted = 40;
  std::vector<ActionList> ranks;
  for (auto row : std::views::split(trim(text, " \t\r\n"), '\n')) {
    ActionList &actions = ranks.emplace_back();
    size_t column = 0;
    for (auto field : std::views::split(row, ',')) {
      ++column;
      std::string_view cell = trim({field.begin(), field.end()}, " \t\r\"");
      if (!parseCell(cell, actions))
        return Error{"rank " + std::to_string(ranks.size() - 1) + " has '" +
                     std::string(cell.substr(0, maxQuoted)) + "' in column " +
                     std::to_string(column) +
                     ", which is no action such as 0F1, 0B1, 0I1 or 0W1"};
    }
  }
  return get(std::move(ranks));
}

Result<Schedule> Schedule::readCsv(const std::string &path) {
  // A wrong path may name a checkpoint, or a stream with no end.
  constexpr size_t maxBytes = size_t(64) << 20;
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 4096> block;
  while (file.read(block.data(), block.size()).gcount() > 0) {
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > maxBytes)
      return Error{path + ": too large for a schedule"};
  }
  if (!file.eof())
    return Error{path + ": cannot be read"};
  Result<std::string> text = decodeText(bytes);
  Result<Schedule> schedule = text ? parseCsv(*text) : text.getError();
  if (!schedule)
    return Error{path + ": " + schedule.getError().message};
  return schedule;
}
