#!/usr/bin/env python3
"""Checks the CUDA back end on a machine that has one GPU and no LLVM.

  scripts/check_gpu.py --pack FOLDER    where Meshwright is built
  python3 FOLDER/check_gpu.py           on the machine with the GPU

The folder holds this script, the launcher and compiled programs. Each runs on one rank, then
on 2 and 4 that share the GPU, and is compared with the unsharded program on the CPU. Last, an
all-reduce is timed beside a bare call to NCCL. The machine needs the driver and cuBLAS of CUDA
12 or 13, and NCCL 2.28.3 or later; pip's copies of the two libraries will do.

Where `meshwright[torch]` is installed too, a transformer also trains through `parallelize`.
"""

from __future__ import annotations

import argparse
import array
import ctypes
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = ["mw-launch", "mw-bench-all-reduce"]
TORCH_CHECK = "check_torch.py"
SKIPPED = 77  # that script's status where it cannot run
TOLERANCE = 1e-4  # of a result's largest magnitude


@dataclass
class Case:
    """A folder with a program, and perhaps its inputs and expected results."""

    name: str
    ranks: int
    flags: list[str]


def resize_mesh(source: str, ranks: int) -> str:
    """Doubles the axes of the mesh in turn, last first, from one device up to `ranks`."""

    def resize(mesh: re.Match[str]) -> str:
        sizes = dict.fromkeys(re.findall(r'"\w+"', mesh[2]), 1)
        for turn in range(ranks.bit_length() - 1):
            sizes[list(sizes)[-1 - turn % len(sizes)]] *= 2
        return mesh[1] + ", ".join(f"{axis}={size}" for axis, size in sizes.items())

    return re.sub(r"(mw\.mesh @\w+ = <\[)([^]]*)", resize, source)


def pack(folder: Path, tools: Path | None, corpus: Path | None) -> None:
    root = HERE.parent
    if tools is None:
        subprocess.run([root / "scripts/build", "mw-run", *TOOLS], check=True)
        tools = root / os.environ.get("MESHWRIGHT_BUILD_DIR", "build") / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    for path in [Path(__file__), HERE / "support" / TORCH_CHECK, *(tools / t for t in TOOLS)]:
        shutil.copy(path, folder)
    cases = []

    def add(name: str, source: Path, ranks: int, compiling: list[str], running: list[str]) -> Path:
        cases.append(Case(f"{name}-{ranks}", ranks, running))
        target = folder / cases[-1].name
        command = [str(tools / "mw-run"), "-", "--target=cuda", f"--emit={target}", *compiling]
        subprocess.run(command, input=resize_mesh(source.read_text(), ranks), text=True, check=True)
        return target

    for ranks in (1, 2, 4):
        for name, source, compiling, running in [
            ("ops", "scripts/support/gpu_check.mlir", [], [f"--rtol={TOLERANCE}", "--repeat=2"]),
            ("gradients", "examples/transformer_block.mlir", ["--grad"], []),
            ("training", "examples/train_transformer.mlir", ["--steps=2"], []),
        ]:
            add(name, root / source, ranks, [*compiling, "--check"], [*running, "--check"])
    if corpus:
        import safetensors

        shutil.copytree(safetensors.__path__[0], folder / "safetensors", dirs_exist_ok=True)
    for inputs in sorted(corpus.glob("*/inputs.safetensors")) if corpus else []:
        target = add(inputs.parent.name, inputs.with_name("forward.mlir"), 4, ["--grad"], [])
        for path in (inputs, inputs.with_name("expected.safetensors")):
            shutil.copyfile(path, target / path.name)

    (folder / "cases.json").write_text(json.dumps([asdict(case) for case in cases]))
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder}: {len(cases)} programs, {size / 1e6:.1f} MB")


def find_libraries() -> None:
    """Falls back on pip's copies of NCCL and cuBLAS where the loader finds none that will do."""
    package = importlib.util.find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or []
    for variable, pattern, symbol in [
        ("MESHWRIGHT_LIBNCCL", "libnccl.so.2", "ncclAlltoAll"),
        ("MESHWRIGHT_LIBCUBLAS", "libcublas.so.1?", "cublasGemmStridedBatchedEx_64"),
    ]:
        copies = sorted(
            path for folder in folders for path in Path(folder).glob(f"*/lib/{pattern}")
        )
        if variable in os.environ or not copies:
            continue
        try:
            getattr(ctypes.CDLL(copies[-1].name), symbol)
        except (OSError, AttributeError):
            os.environ[variable] = str(copies[-1])
            print(f"using {copies[-1]}")


def read_floats(path: Path) -> dict[str, array.array[float]]:
    import safetensors  # Packed beside this script, with the corpus.

    tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    return {name: array.array("f", entry["data"]) for name, entry in tensors}


def compare(actual_path: Path, expected_path: Path) -> str | None:
    actual = read_floats(actual_path)
    for name, values in read_floats(expected_path).items():
        bound = TOLERANCE * max(map(abs, values))
        if len(actual.get(name, [])) != len(values) or not all(
            abs(a - b) <= bound for a, b in zip(actual[name], values, strict=True)
        ):
            return f"{name} differs from the expected one"
    return None


def launch(command: list[str], ranks: int) -> tuple[bool, str]:
    """Returns whether `command` succeeded, and what it said."""
    command = [str(HERE / command[0]), *command[1:], *["--share-gpu"] * (ranks > 1)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    return done.returncode == 0, done.stdout.decode(errors="replace")


def find_fault(case: Case, scratch: Path, timeout: float) -> str | None:
    folder, output = HERE / case.name, scratch / f"{case.name}.safetensors"
    expected = folder / "expected.safetensors"
    flags = [*case.flags, f"--timeout={timeout}", f"--timeline={scratch / 'timeline.json'}"]
    if expected.exists():
        flags += [f"--inputs={folder / 'inputs.safetensors'}", f"--output={output}"]
    succeeded, said = launch(["mw-launch", str(folder), *flags], case.ranks)
    if not succeeded:
        return said or "ended without a message"
    return compare(output, expected) if expected.exists() else None


def trains_through_torch() -> bool:
    status = subprocess.run([sys.executable, HERE / TORCH_CHECK], check=False).returncode
    print("torch:", {0: "ok", SKIPPED: "SKIPPED"}.get(status, "FAILED"), flush=True)
    return status in (0, SKIPPED)


def check(only: str, timeout: float, max_bytes: int) -> bool:
    # Before the settings below, so that it sees every GPU.
    is_right = not re.search(only, "torch") or trains_through_torch()
    find_libraries()
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    cases = [Case(**entry) for entry in json.loads((HERE / "cases.json").read_text())]
    cases = [case for case in cases if re.search(only, case.name)]
    passed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            start = time.monotonic()
            fault = find_fault(case, Path(scratch), timeout)
            verdict = f"FAILED\n{fault}" if fault else "ok"
            print(f"{case.name:16} {time.monotonic() - start:5.1f} s  {verdict}", flush=True)
            passed += not fault
            if fault and "cannot run on CUDA" in fault:
                return False
    print(f"{passed} of {len(cases)} programs are right", flush=True)

    is_right &= 0 < passed == len(cases)
    for ranks in (1, 2):
        succeeded, said = launch(["mw-bench-all-reduce", "nccl", str(ranks), str(max_bytes)], ranks)
        kind = "a local copy" if ranks == 1 else "over sockets, taking turns on the GPU"
        print(f"\nAll-reduce on {ranks} rank(s), {kind}:\n{said}", end="", flush=True)
        is_right &= succeeded
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    packing = parser.add_argument_group("packing")
    packing.add_argument("--pack", type=Path, metavar="FOLDER")
    packing.add_argument("--bin", type=Path, help="the folder of the tools; by default, build them")
    packing.add_argument(
        "--corpus",
        type=Path,
        help="more cases: folders with forward.mlir, inputs.safetensors and expected.safetensors, "
        "as in build/test/corpus; this needs the safetensors package, which is packed along",
    )
    checking = parser.add_argument_group("checking")
    checking.add_argument("--only", default="", metavar="REGEX", help="the cases to run")
    checking.add_argument("--timeout", type=float, default=60, help="seconds for one wait")
    checking.add_argument("--max-bytes", type=int, default=1 << 22, help="of the timed all-reduce")
    options = parser.parse_args()
    if options.pack:
        try:
            pack(options.pack, options.bin, options.corpus)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"cannot pack: {error}")
        return 0
    if not (HERE / "cases.json").exists():
        parser.error("give --pack FOLDER, and then run the copy of this script in that folder")
    return int(not check(options.only, options.timeout, options.max_bytes))


if __name__ == "__main__":
    sys.exit(main())
