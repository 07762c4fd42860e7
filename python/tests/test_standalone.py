"""The wheel of scripts/wheel works on a system that has only glibc 2.28.

Each command runs in a mount namespace where that takes the place of the system's libraries. So
there is no LLVM, MLIR, libstdc++, OpenBLAS or MPI, and no compiler starts.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from programs import BLOCK, ROOT

from meshwright._tools import find_prefix

WHEEL = os.environ.get("MESHWRIGHT_WHEEL")
GLIBC = find_prefix() / "glibc/x86_64-conda-linux-gnu/sysroot/lib64"
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("MESHWRIGHT_PREFIX", "PYTHONPATH")}
# torchrun's store listens on every interface, so the network is private too.
UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"]
ENTER = f"""
ip link set lo up && mount -t tmpfs none /usr/lib/llvm-22 &&
mount --bind '{GLIBC}' /usr/lib/x86_64-linux-gnu && PATH=$0 exec "$@"
"""

if not WHEEL:
    pytest.skip("needs a wheel; run scripts/test wheel", allow_module_level=True)
if not GLIBC.is_dir() or subprocess.run([*UNSHARE, "true"]).returncode:
    pytest.skip("needs micromamba and namespaces", allow_module_level=True)


class Installation:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        # Every program that unwinds a stack needs this, so manylinux promises it.
        (folder / "system").mkdir()
        (folder / "system/libgcc_s.so.1").symlink_to(Path(sys.base_prefix, "lib/libgcc_s.so.1"))
        # pip, NumPy and PyTorch come from this environment, which saves a download.
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        self.succeed("python", "-m", "pip", "install", "--no-index", WHEEL)

    def run(self, *command):
        environment = ENVIRONMENT | {
            "LD_LIBRARY_PATH": str(self.folder / "system"),
            "HF_HUB_OFFLINE": "1",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        return subprocess.run(
            [*UNSHARE, "bash", "-c", ENTER, self.folder / "bin", *map(str, command)],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )

    def succeed(self, *command):
        result = self.run(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("standalone"))


def test_the_system_is_old_and_bare(installed):
    version = installed.succeed("python", "-c", "import platform; print(*platform.libc_ver())")
    assert version == "glibc 2.28\n"
    assert installed.run(find_prefix() / "bin/mw-opt", "--version").returncode != 0


def test_the_wheel_is_small_and_says_what_it_needs_and_holds():
    assert "manylinux_2_28_x86_64" in Path(WHEEL).name
    assert Path(WHEEL).stat().st_size < 30e6
    with zipfile.ZipFile(WHEEL) as wheel:
        licenses = {Path(name).name for name in wheel.namelist() if "/licenses/" in name}
    assert {"LICENSE", "llvm-22", "libstdc++-12", "libzstd"} <= licenses


@pytest.mark.parametrize(
    ("example", "flags"),
    [
        ("transformer_block", "--grad --auto"),
        ("dynamic_batch", "--grad"),
        ("train_moe", "--steps=2"),
    ],
)
def test_programs_match_their_unsharded_runs(installed, example, flags):
    program = ROOT / f"examples/{example}.mlir"
    assert "check passed" in installed.succeed("mw-run", program, "--check", *flags.split())


def test_every_tool_starts(installed):
    for tool in (ROOT / "tools").glob("mw-*"):
        assert tool.stem in installed.succeed(tool.stem, "--help")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--emit=program", "needs a C compiler"),
        ("--backend=mpi", "Open MPI"),
        ("--backend=nccl", "CUDA"),
    ],
)
def test_what_needs_more_says_so(installed, flags, advice):
    result = installed.run("mw-run", BLOCK, flags)
    assert result.returncode == 1
    assert advice in result.stderr


def test_a_model_is_planned(installed):
    from transformers import LlamaConfig

    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes).save_pretrained(
        installed.folder / "llama"
    )
    job = ["--devices=2", "--sequence=32", "--batch=4"]
    installed.succeed("mw-plan", "llama", *job, "--json=plans.json", "--html=plans.html")
    assert json.loads((installed.folder / "plans.json").read_text())["plans"][0]["mfu"] > 0
    assert "<script" in (installed.folder / "plans.html").read_text()


def test_the_example_fine_tunes(installed):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    # The example runs without a network.
    for loader in (AutoModelForCausalLM, AutoTokenizer):
        loader.from_pretrained("distilbert/distilgpt2")
    output = installed.succeed(
        *("python", "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *(ROOT / "examples/finetune.py", "--mesh", 1, 2, "--steps=1", "--batch=2"),
    )
    [loss] = re.findall(r"step 1: loss (.*)", output)
    # To guess among its 50,257 tokens would cost 10.8.
    assert 0 < float(loss) < 8
    assert (installed.folder / "finetuned/model/config.json").exists()


def test_a_checkouts_mw_plan_runs_from_any_folder(tmp_path):
    (tmp_path / "meshwright.py").write_text("raise SystemExit('the wrong module')")
    command = [find_prefix() / "bin/mw-plan", "--help"]
    assert b"--devices" in subprocess.check_output(command, cwd=tmp_path, env=ENVIRONMENT)


def test_the_check_for_gpus_takes_the_wheel_along(tmp_path):
    script = ROOT / "scripts/check_gpu.py"
    packing = ["--pack", tmp_path, "--bin", find_prefix() / "bin", "--wheels", WHEEL]
    subprocess.run([sys.executable, script, *packing, "--only=torch"], check=True)
    result = subprocess.run(
        [sys.executable, tmp_path / script.name, "--only=torch"],
        env=ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    # It looks for one after it has imported the package.
    assert "it sees no GPU" in result.stdout, result.stdout + result.stderr
