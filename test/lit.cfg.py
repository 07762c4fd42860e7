# ruff: noqa: F821  (lit defines `config` and `lit_config`)
import os
import shutil
import subprocess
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

# scripts/test installs the tests' Python packages there.
if (venv_python := Path(config.project_source_dir, ".venv/bin/python")).exists():
    config.python = str(venv_python)
if subprocess.run([config.python, "-c", "import safetensors"], check=False).returncode != 0:
    lit_config.fatal(
        f"{config.python} lacks scripts/support/test-requirements.txt; run scripts/test"
    )

config.substitutions.append(("%python", config.python))
config.substitutions.append(("%root", config.project_source_dir))
config.substitutions.append(("%version", config.version))
config.substitutions.append(("%bin", f"{config.project_binary_dir}/bin"))
config.substitutions.append(("%corpus", f"{config.test_exec_root}/corpus"))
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

dispatcher = f"{config.test_source_root}/Transforms/Import/Experts/Inputs/check_dispatch.py"
config.substitutions.append(
    ("%check-dispatch", f"env PYTHONPATH={run_inputs} {config.python} {dispatcher}")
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
    config.substitutions.append(("%nccl_folder", str(Path(config.nccl_library).parent)))

probe = "unshare --map-root-user --mount --net ip link add type veth"
if subprocess.run(probe, shell=True, capture_output=True, check=False).returncode == 0:
    config.available_features.add("network-namespaces")

if config.has_mpi and shutil.which("mpirun"):
    config.available_features.add("mpi")
    # What mw-launch gives the mpirun that it starts: shared memory and loopback only.
    settings = {
        "ALLOW_RUN_AS_ROOT": "1",
        "ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "MCA_rmaps_base_oversubscribe": "1",
        "MCA_hwloc_base_binding_policy": "none",
        "MCA_mpi_yield_when_idle": "1",
        "MCA_plm": "isolated",
        "MCA_pml": "ob1",
        "MCA_btl": "self,vader",
        "MCA_btl_vader_single_copy_mechanism": "none",
        "MCA_oob_tcp_if_include": "lo",
    }
    variables = " ".join(f"OMPI_{name}={value}" for name, value in settings.items())
    prefix = f"env {variables}"
    if "network-namespaces" in config.available_features:
        prefix = f"{config.test_source_root}/Launcher/Inputs/on_loopback.sh {prefix}"
    config.substitutions.append(("%mpi-env", prefix))

if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") > 15e9:
    config.available_features.add("large-memory")

# Programs for CUDA are built with the real toolkit, and run on a mock of its libraries.
toolkit = Path(config.nccl_include_dirs[1]).parent
if config.has_cuda and "nccl" in config.available_features and (toolkit / "bin/ptxas").exists():
    config.available_features.add("cuda")
    config.environment["CUDA_HOME"] = str(toolkit)
    config.substitutions.append(("%cuda_home", str(toolkit)))
    config.environment["PATH"] += f"{os.pathsep}{toolkit}/bin"
    mock = f"{config.test_exec_root}/Cuda/Mock/libMeshwrightMockGpu.so"
    variables = " ".join(f"MESHWRIGHT_LIB{name}={mock}" for name in ("CUDA", "NCCL", "CUBLAS"))
    # Each use starts with an empty %t.gpu, where the ranks leave their logs.
    prefix = f"rm -rf %t.gpu && mkdir %t.gpu && env MOCK_GPU_FOLDER=%t.gpu {variables}"
    config.substitutions.append(("%mock-gpu", prefix))
