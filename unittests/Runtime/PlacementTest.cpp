//===- PlacementTest.cpp - Reading launchers' variables -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Placement.h"
#include "Support.h"

using namespace meshwright;
using namespace meshwright::runtime;

static Result<std::optional<Placement>>
place(const std::map<std::string, std::string> &variables) {
  return findPlacement([&](const char *name) {
    auto entry = variables.find(name);
    return entry == variables.end() ? nullptr : entry->second.c_str();
  });
}

TEST(PlacementTest, ABatchScriptIsNoRank) {
  EXPECT_FALSE(*place({}));
  EXPECT_FALSE(*place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}));
}

TEST(PlacementTest, OpenMpiWinsInsideASlurmStep) {
  Placement placement = place({{"OMPI_COMM_WORLD_RANK", "5"},
                               {"OMPI_COMM_WORLD_SIZE", "8"},
                               {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                               {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                               {"SLURM_PROCID", "1"},
                               {"SLURM_STEP_NUM_TASKS", "2"}})
                            ->value();
  EXPECT_EQ(placement.rank, 5);
  EXPECT_EQ(placement.size, 8);
  EXPECT_EQ(placement.localRank, 1);
  EXPECT_FALSE(placement.isLocal);
}

TEST(PlacementTest, TorchrunKeepsItsOwnPort) {
  Placement placement = place({{"RANK", "3"},
                               {"WORLD_SIZE", "4"},
                               {"LOCAL_RANK", "1"},
                               {"LOCAL_WORLD_SIZE", "2"},
                               {"MASTER_ADDR", "first"},
                               {"MASTER_PORT", "1234"},
                               {"TORCHELASTIC_RUN_ID", "none"}})
                            ->value();
  EXPECT_EQ(placement.rank, 3);
  EXPECT_EQ(placement.localRank, 1);
  EXPECT_EQ(placement.host, "first");
  EXPECT_EQ(placement.port, 1235);
}

TEST(PlacementTest, TorchrunWinsUnderMpirun) {
  std::map<std::string, std::string> variables = {
      {"OMPI_COMM_WORLD_RANK", "1"},
      {"OMPI_COMM_WORLD_SIZE", "2"},
      {"RANK", "6"},
      {"WORLD_SIZE", "8"},
      {"LOCAL_RANK", "2"},
      {"TORCHELASTIC_RUN_ID", "none"}};
  Placement placement = place(variables)->value();
  EXPECT_EQ(placement.rank, 6);
  EXPECT_EQ(placement.size, 8);
  EXPECT_EQ(placement.localRank, 2);
  EXPECT_FALSE(placement.isNamed);

  // A container's own variables do not hide the mpirun that runs in it.
  variables.erase("TORCHELASTIC_RUN_ID");
  EXPECT_EQ(place(variables)->value().rank, 6);
  variables.erase("LOCAL_RANK");
  EXPECT_EQ(place(variables)->value().rank, 1);
}

TEST(PlacementTest, PmiWinsInsideASlurmStepUnlessItIsSlurms) {
  std::map<std::string, std::string> variables = {
      {"PMI_RANK", "5"},       {"PMI_SIZE", "8"},
      {"PMI_LOCAL_RANK", "1"}, {"PMI_LOCAL_SIZE", "4"},
      {"SLURM_PROCID", "1"},   {"SLURM_STEP_NUM_TASKS", "2"}};
  Placement placement = place(variables)->value();
  EXPECT_EQ(placement.launcher, Launcher::Pmi);
  EXPECT_EQ(placement.rank, 5);
  EXPECT_EQ(placement.localRank, 1);
  EXPECT_FALSE(placement.isLocal);

  variables["SLURM_STEP_NUM_TASKS"] = "8";
  EXPECT_EQ(place(variables)->value().launcher, Launcher::Slurm);
}

TEST(PlacementTest, SlurmMeetsOnTheFirstHost) {
  Placement placement = place({{"SLURM_PROCID", "2"},
                               {"SLURM_LOCALID", "0"},
                               {"SLURM_STEP_NUM_TASKS", "4"},
                               {"SLURM_STEP_NUM_NODES", "2"},
                               {"SLURM_STEP_NODELIST", "gpu[07-08]"}})
                            ->value();
  EXPECT_EQ(placement.rank, 2);
  EXPECT_EQ(placement.localRank, 0);
  EXPECT_EQ(placement.host, "gpu07");
  EXPECT_EQ(getFirstHost("a,b[1-2]"), "a");
  EXPECT_EQ(getFirstHost("r[3,5]-n[01-09].lab,other"), "r3-n01.lab");
}

TEST(PlacementTest, ABadVariableIsNamed) {
  EXPECT_THAT(getMessage(place({{"RANK", "4"}, {"WORLD_SIZE", "4"}})),
              HasSubstr("RANK is '4', but must be a number from 0 to 3"));
  EXPECT_THAT(getMessage(place({{"RANK", "0"}, {"WORLD_SIZE", "2x"}})),
              HasSubstr("WORLD_SIZE is '2x'"));
}
