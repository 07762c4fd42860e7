# shellcheck shell=bash
# Installs packages and configures the build. Sourcing this file sets $root and
# $build_dir, and does nothing else.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
sanitize=${MESHWRIGHT_SANITIZE:-}
build_dir=${MESHWRIGHT_BUILD_DIR:-$root/build${sanitize:+-${sanitize//,/-}}}
[[ $build_dir == /* ]] || build_dir=$PWD/$build_dir

# Without these, ccache skips every file that uses the precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

is_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# Installs those of the given packages that are missing, on Debian 12 only.
install_packages() {
  is_debian_12 || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local advice="as root, run: apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    have sudo || die "packages are missing; $advice"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One unreachable source fails the update, but need not fail the installation.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    die "could not install the packages; $advice"
}

# install_python_packages NAME: puts scripts/support/NAME-requirements.txt into .venv.
install_python_packages() {
  local pins=$root/scripts/support/$1-requirements.txt venv=$root/.venv
  cmp -s "$pins" "$venv/${pins##*/}" && return
  install_packages python3-venv
  { python3 -m venv "$venv" &&
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$pins"; } ||
    die "could not install $pins; this needs Python 3.11 or later with venv"
  cp "$pins" "$venv"
}

# Puts JAX and PyTorch into .venv-frameworks. With micromamba, PyTorch is
# conda-forge's CPU build; PyPI's brings several GB of CUDA along.
install_frameworks() {
  local pins=$root/scripts/support/frameworks-requirements.txt env=$root/.venv-frameworks
  cmp -s "$pins" "$env/${pins##*/}" && return
  echo "Installing PyTorch, JAX and transformers into $env, which takes some minutes"
  rm -rf "$env"
  if have micromamba; then
    micromamba create --quiet --yes --prefix "$env" --override-channels --channel conda-forge \
      python=3.13 pip "pytorch-cpu=$(sed -n 's/^torch==//p' "$pins")"
  else
    install_packages python3-venv
    python3 -m venv "$env"
  fi || die "could not create $env"
  "$env/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$pins" ||
    die "could not install $pins"
  # It comes with timm, whose models do not use it, and loads only beside CUDA.
  "$env/bin/python" -m pip uninstall --quiet --yes torchvision
  cp "$pins" "$env"
}

explain_requirements() {
  cat >&2 <<'TEXT'

Meshwright installs its dependencies on Debian 12 only. Elsewhere, install:
  - MLIR and LLVM 22 with headers, shared libraries and mlir-tblgen, and set
    MLIR_DIR to the installation's lib/cmake/mlir
  - a C++20 compiler, CMake 3.20 or later, and Ninja
  - nlohmann/json 3.10 or later, xxHash 0.8 or later, and OpenBLAS
  - for the tests: GoogleTest with GoogleMock, Python 3.11 with venv, lit and FileCheck
TEXT
}

get_cached() { sed -n "s/^$1:[A-Z]*=//p" "$build_dir/CMakeCache.txt" 2>/dev/null; }

# The fastest tools at hand. CMake takes them only for a new build folder.
get_toolchain_options() {
  echo -GNinja
  if [[ -z ${CC:-}${CXX:-} ]] && have clang++-22; then
    echo -DCMAKE_C_COMPILER=clang-22
    echo -DCMAKE_CXX_COMPILER=clang++-22
    if have ld.lld-22; then
      echo "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld ${LDFLAGS:-}"
      echo "-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld ${LDFLAGS:-}"
    fi
  fi
  if have ccache; then
    echo -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
  fi
}

# configure ON|OFF: whether the tests are needed. Once on, they stay on.
configure() {
  local tests=$1 options=()
  local packages=(cmake ninja-build nlohmann-json3-dev libopenblas-dev libopenmpi-dev openmpi-bin
    libxxhash-dev)
  if [[ -z ${MLIR_DIR:-} ]]; then
    packages+=(libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools clang-22 lld-22)
    [[ -z $sanitize ]] || packages+=(libclang-rt-22-dev)
  elif [[ -z ${CXX:-} ]] && ! have clang++-22; then
    packages+=(g++)
  fi
  [[ $tests == OFF ]] || packages+=(libgtest-dev libgmock-dev iproute2 python3)
  install_packages "${packages[@]}"

  if [[ ! -f $build_dir/build.ninja ]]; then
    # A failed attempt may have cached a tool or library that has since changed.
    rm -f "$build_dir/CMakeCache.txt"
    mapfile -t options < <(get_toolchain_options)
    options+=("-DMESHWRIGHT_BUILD_TESTS=$tests")
  elif [[ $tests == ON && $(get_cached MESHWRIGHT_BUILD_TESTS) != ON ]]; then
    options+=(-DMESHWRIGHT_BUILD_TESTS=ON)
  fi
  if [[ $sanitize != "$(get_cached MESHWRIGHT_SANITIZE)" ]]; then
    options+=("-DMESHWRIGHT_SANITIZE=$sanitize")
  fi
  if [[ -n ${MLIR_DIR:-} ]]; then
    # CMake would quietly search elsewhere.
    [[ -f $MLIR_DIR/MLIRConfig.cmake ]] || die "MLIR_DIR ($MLIR_DIR) holds no MLIRConfig.cmake"
    [[ $MLIR_DIR -ef $(get_cached MLIR_DIR) ]] ||
      options+=(-ULLVM_DIR "-DMLIR_DIR=$(cd "$MLIR_DIR" && pwd)")
  fi
  ((${#options[@]})) || return 0

  if ! cmake -S "$root" -B "$build_dir" --log-level=WARNING "${options[@]}"; then
    is_debian_12 || explain_requirements
    die "could not configure $build_dir"
  fi
}

# build [TARGET...]
build() {
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:-all}"
}
