//===- Check.cpp - What --check does --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Check.h"
#include "Launcher/Reports.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;
using runtime::HostTensor;

namespace {
/// Something that is compared.
struct Subject {
  std::string name;
  /// Empty unless it is a gradient.
  std::string parameter;

  std::string describe() const {
    return parameter.empty() ? name : "the gradient of '" + parameter + "'";
  }
};
} // namespace

static std::vector<Subject> listResults(const Program &program) {
  std::vector<Subject> subjects;
  for (const Port &port : program.getResults())
    subjects.push_back({port.name, ""});
  if (!program.returnsGradients || program.update)
    return subjects;
  std::span gradients = std::span(subjects).last(program.parameters.size());
  for (size_t i = 0; i < gradients.size(); ++i)
    gradients[i].parameter =
        program.main.signature.arguments[program.parameters[i]].name;
  return subjects;
}

/// Every step's loss, and then the results.
static std::vector<HostTensor> takeValues(Outcome &outcome) {
  std::vector<HostTensor> values = outcome.losses;
  std::ranges::move(outcome.results, std::back_inserter(values));
  return values;
}

static Status conclude(std::span<const Subject> subjects,
                       std::span<const Verdict> verdicts, bool trains) {
  auto findFirst = [&](Verdict::Kind kind) {
    auto found = std::ranges::find(verdicts, kind, &Verdict::kind);
    return subjects[found - verdicts.begin()].describe();
  };
  auto count = [&](Verdict::Kind kind) {
    return std::ranges::count(verdicts, kind, &Verdict::kind);
  };
  if (count(Verdict::Differs) > 0)
    return Error{(trains ? "training differs"
                         : std::to_string(count(Verdict::Differs)) + " of " +
                               std::to_string(verdicts.size()) +
                               " results differ") +
                 " from the unsharded program's, first in " +
                 findFirst(Verdict::Differs)};
  if (count(Verdict::NotChecked) > 0)
    return Error{findFirst(Verdict::NotChecked) +
                 " has no finite value, so it shows nothing about the plan; "
                 "give --inputs on which it has (random ones lie in [-1, 1]), "
                 "or --allow-nonfinite"};
  printLine(
      std::string("check passed: ") +
      (trains ? "every step's loss and the final values" : "the results") +
      " match the unsharded program's, and replicas agree");
  return ok();
}

Status execution::check(
    const Bundle &bundle, const Inputs &inputs, const RunOptions &options,
    Outcome &sharded,
    const std::function<Result<Outcome>(const DeviceRun &)> &runLocally) {
  if (!bundle.reference) {
    printLine("no value was checked, only that replicas agree: the program is "
              "already partitioned; give mw-run the unsharded one as "
              "--reference");
    return ok();
  }
  auto runReference =
      [&](std::optional<Nudge> nudge) -> Result<std::vector<HostTensor>> {
    Result<Outcome> outcome =
        runLocally({*bundle.reference, inputs, options, /*isReference=*/true,
                    /*saved=*/nullptr, nudge});
    if (!outcome)
      return outcome.getError();
    return takeValues(*outcome);
  };
  Result<std::vector<HostTensor>> expected = runReference(std::nullopt);
  if (!expected)
    return expected.getError();

  // Nobody means training to diverge.
  bool choseInputs = !options.inputsPath.empty() && !bundle.program.trains;
  std::vector<HostTensor> actual = takeValues(sharded);
  std::vector<Verdict> verdicts =
      judgeRun(actual, *expected,
               {options.relativeTolerance.value_or(bundle.tolerance),
                options.absoluteTolerance, options.allowNonFinite},
               choseInputs, runReference);
  std::ranges::move(std::span(actual).last(sharded.results.size()),
                    sharded.results.begin());

  std::vector<Subject> subjects;
  for (int64_t step = 0; step < std::ssize(sharded.losses); ++step)
    subjects.push_back({inputs.getStepName(step), ""});
  std::ranges::move(listResults(bundle.program), std::back_inserter(subjects));
  for (size_t i = 0; i < subjects.size(); ++i) {
    const Subject &subject = subjects[i];
    printLine(
        "check " + subject.name + ": " + verdicts[i].text +
        (subject.parameter.empty() ? "" : " [" + subject.describe() + "]"));
  }
  return conclude(subjects, verdicts, bundle.program.trains);
}
