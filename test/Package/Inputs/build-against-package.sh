#!/usr/bin/env bash
# Usage: build-against-package.sh CMAKE BUILD SCRATCH PROJECT
#
# Installs BUILD and moves it to SCRATCH/prefix. Then builds a copy of PROJECT
# against that, in SCRATCH/build.
set -euo pipefail
cmake=$1 build=$2 scratch=$3 project=$4

rm -rf "$scratch"
"$cmake" --install "$build" --prefix "$scratch/staged" >/dev/null
mv "$scratch/staged" "$scratch/prefix"
cp -r "$project" "$scratch/source"
"$cmake" -S "$scratch/source" -B "$scratch/build" -GNinja --log-level=WARNING \
  "-DCMAKE_PREFIX_PATH=$scratch/prefix"
"$cmake" --build "$scratch/build"
