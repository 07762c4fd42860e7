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

# Reference data from other projects, which is not distributed with this one.
shared = Path(
    os.environ.get("MESHWRIGHT_SHARED", Path(config.project_source_dir).parent / "shared")
)
if (shared / "conformance").is_dir():
    config.available_features.add("shared-data")
    config.substitutions.append(("%shared", str(shared)))
