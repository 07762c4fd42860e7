//===- Tool.c - Starts a tool that lives in the shared library ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

int MESHWRIGHT_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return MESHWRIGHT_TOOL_MAIN(argc, argv); }
