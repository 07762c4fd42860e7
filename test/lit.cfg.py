# ruff: noqa: F821  (lit defines `config`)
import os
from pathlib import Path

import lit.formats

config.name = "Meshwright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = f"{config.project_binary_dir}/test"

config.environment["PATH"] = os.pathsep.join(
    [f"{config.project_binary_dir}/bin", config.llvm_tools_dir, os.environ["PATH"]]
)
# libMLIR is not instrumented, so its allocators' poisoning gives false reports.
config.environment["ASAN_OPTIONS"] = "allow_user_poisoning=0"
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"

config.substitutions.append(("%python", config.python))
config.substitutions.append(("%root", config.project_source_dir))
config.substitutions.append(("%bin", f"{config.project_binary_dir}/bin"))
config.substitutions.append(("%plugin", f"{config.project_binary_dir}/lib/libMeshwrightPlugin.so"))
# Only programs that are built with the sanitizers too can use the libraries.
if config.sanitizers:
    config.available_features.add("sanitizers")

run_inputs = f"{config.test_source_root}/Run/Inputs"
checker = f"{config.test_source_root}/Transforms/Grad/Inputs/check_gradients.py"
config.substitutions.append(("%tensor-files", f"{config.python} {run_inputs}/tensor_files.py"))
config.substitutions.append(
    ("%check-gradients", f"env PYTHONPATH={run_inputs} {config.python} {checker}")
)

# Reference data from other projects, which is not distributed with this one.
shared = Path(
    os.environ.get("MESHWRIGHT_SHARED", Path(config.project_source_dir).parent / "shared")
)
if (shared / "conformance").is_dir():
    config.available_features.add("shared-data")
    config.substitutions.append(("%shared", str(shared)))

# Linking to the real NCCL needs a release with ncclAlltoAll, and clang to read its header.
nccl_paths = [*config.nccl_include_dirs, config.nccl_library, f"{config.llvm_tools_dir}/clang"]
if all(map(os.path.exists, nccl_paths)) and "ncclAlltoAll" in Path(
    nccl_paths[0], "nccl.h"
).read_text(errors="replace"):
    includes = [*config.nccl_include_dirs, f"{config.project_source_dir}/include"]
    config.available_features.add("nccl")
    config.substitutions.append(("%nccl_include", " ".join(f"-I{path}" for path in includes)))
    config.substitutions.append(("%nccl_library", config.nccl_library))
