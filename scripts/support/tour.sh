#!/usr/bin/env bash
# What scripts/demo shows. Runs in the project's root, with the tools on PATH.
set -euo pipefail

program=examples/transformer_block.mlir

# show HEADING COMMAND: prints both, and runs the command.
show() {
  printf '\n== %s\n$ %s\n' "$1" "$2"
  eval "$2"
}

show "A transformer block, written for one device, with a few annotations" \
  "grep -E 'mw.mesh|mw.sharding' $program"

show "The collectives that each device runs" \
  "mw-opt $program --mw-pipeline --mw-report -o /dev/null 2>&1"

show "The NCCL calls that they become" \
  "mw-opt $program --mw-nccl-pipeline | grep -o 'call @nccl[A-Za-z]*' | uniq -c"

show "A run on 8 devices, compared with the unsharded program" \
  "mw-run $program --check"

show "The comm actions: identity forward, all-reduce backward" \
  "mw-opt $program --mw-pipeline | grep -o 'mw.identity_fwd.*'"

show "The backward pass, in which those actions have become collectives" \
  "mw-opt $program --mw-pipeline=grad --mw-report -o /dev/null 2>&1"

show "The loss and its gradients on 8 devices, compared with the unsharded program" \
  "mw-run $program --grad --check"
