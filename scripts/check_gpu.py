#!/usr/bin/env python3
"""Checks the CUDA back end on a machine that has GPUs and no LLVM.

  scripts/check_gpu.py --pack FOLDER    where Meshwright is built
  python3 FOLDER/check_gpu.py           on the machine with the GPUs

The folder holds this script, the launcher, and programs for 1, 2, 4 and 8 ranks. Each rank gets a
GPU of its own if there are enough; otherwise up to 4 share them. A program passes if it gives the
unsharded program's results on the CPU, and has made the NCCL calls that it is there to try. Last,
an all-reduce is timed beside a bare call to NCCL. The machine needs the driver and cuBLAS of CUDA
12 or 13, and NCCL 2.28.3 or later; pip's copies of the two libraries will do.

Where PyTorch is installed, a layer of Llama 8B's sizes is compared with it, and timed beside its
eager mode. A transformer also trains through `parallelize`, if Meshwright is installed there or
was packed with --wheels.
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
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = ["mw-launch", "mw-bench-all-reduce"]
TORCH_CHECK, LAYER = "check_torch.py", "layer.py"
SKIPPED = 77  # their status where they cannot run
TOLERANCE = 1e-4  # of a result's largest magnitude
MAX_BYTES = 64 << 20  # of the packed folder
MAX_SHARING = 4  # ranks that take turns on GPUs

REDUCE, GATHER, SCATTER = "ncclAllReduce", "ncclAllGather", "ncclReduceScatter"
EXCHANGE, SEND = "ncclAlltoAll", "ncclSend"
DATA_CALLS = [REDUCE, GATHER, SCATTER, EXCHANGE, SEND, "ncclRecv", "ncclBroadcast"]

# A group is a head of keys, which SHARED heads of queries read.
LLAMA_8B = {"SEQUENCE": 4096, "WIDTH": 4096, "HIDDEN": 14336, "GROUPS": 8, "SHARED": 4, "HEAD": 128}
SMALL = {"SEQUENCE": 8, "WIDTH": 16, "HIDDEN": 24, "GROUPS": 8, "SHARED": 2, "HEAD": 4}


@dataclass
class Case:
    """A folder with a program, and perhaps its inputs and expected results."""

    kind: str
    ranks: int
    flags: list[str]
    # What it must call, lest it pass without trying what it is there for.
    calls: list[str]

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.ranks}"


def fill_in(source: Path, **values: float) -> str:
    return re.sub("|".join(values), lambda name: str(values[name[0]]), source.read_text())


def resize_mesh(source: Path, ranks: int) -> str:
    """Doubles the axes of the mesh in turn, last first, from one device up to `ranks`."""

    def resize(mesh: re.Match[str]) -> str:
        sizes = dict.fromkeys(re.findall(r'"\w+"', mesh[2]), 1)
        for turn in range(ranks.bit_length() - 1):
            sizes[list(sizes)[-1 - turn % len(sizes)]] *= 2
        return mesh[1] + ", ".join(f"{axis}={size}" for axis, size in sizes.items())

    return re.sub(r"(mw\.mesh @\w+ = <\[)([^]]*)", resize, source.read_text())


def list_programs(ranks: int, layer: dict[str, int]) -> Iterator[tuple[Case, str, list[str]]]:
    """Yields each case with its source, and the compiler's flags."""
    own, examples = HERE / "support/gpu_check", HERE.parent / "examples"

    def checked(
        kind: str, source: str, calls: list[str], *compiling: str
    ) -> tuple[Case, str, list[str]]:
        return Case(kind, ranks, ["--check"], calls * (ranks > 1)), source, [*compiling, "--check"]

    yield (
        Case("calls", ranks, ["--check"], DATA_CALLS),
        fill_in(own / "calls.mlir", RANKS=ranks, PART=4096 // ranks),
        ["--no-verify", "--check", f"--reference={own / 'identity.mlir'}"],
    )
    ops = checked("ops", resize_mesh(own / "ops.mlir", ranks), [EXCHANGE, SEND, REDUCE])
    ops[0].flags += [f"--rtol={TOLERANCE}", "--repeat=2"]
    yield ops
    for kind, name, calls, flag in [
        ("gradients", "transformer_block", [REDUCE], "--grad"),
        ("dynamic", "dynamic_batch", [REDUCE], "--grad"),
        ("training", "train_transformer", [REDUCE] + [GATHER, SCATTER] * (ranks > 2), "--steps=2"),
    ]:
        yield checked(kind, resize_mesh(examples / f"{name}.mlir", ranks), calls, flag)
    staged = re.sub(
        r"(mw\.mesh @\w+ = <\[)",
        rf'\1"pp"={min(ranks, 2)}, ',
        resize_mesh(examples / "train_transformer.mlir", max(ranks // 2, 1)),
    )
    pipeline = ["--steps=2", "--stages=pp", "--schedule=zb-v", "--microbatches=2"]
    yield checked("pipeline", staged, [SEND], *pipeline)
    mesh = f"<topology dp={ranks}, ep={min(ranks, 4)}>"
    experts = re.sub("<topology .*>", mesh, (examples / "train_moe.mlir").read_text())
    yield checked("experts", experts, [SEND], "--steps=2")
    yield (
        Case("layer", ranks, [], [REDUCE] * (ranks > 1)),
        fill_in(own / "layer.mlir", RANKS=ranks, SCALE=layer["HEAD"] ** -0.5, **layer),
        ["--grad"],
    )


def pack(folder: Path, options: argparse.Namespace) -> None:
    root, tools = HERE.parent, options.bin
    if tools is None:
        subprocess.run([root / "scripts/build", "mw-run", *TOOLS], check=True)
        tools = root / os.environ.get("MESHWRIGHT_BUILD_DIR", "build") / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    scripts = [Path(__file__), HERE / "support" / TORCH_CHECK, HERE / "support/gpu_check" / LAYER]
    for path in [*scripts, *(tools / tool for tool in TOOLS)]:
        shutil.copy(path, folder)
    for wheel in options.wheels:
        shutil.copy(wheel, folder)
    cases = []

    def add(case: Case, source: str, compiling: list[str]) -> Path:
        cases.append(case)
        target = folder / case.name
        command = [str(tools / "mw-run"), "-", "--target=cuda", f"--emit={target}", *compiling]
        subprocess.run(command, input=source, text=True, check=True)
        return target

    for ranks in options.ranks:
        for program in list_programs(ranks, SMALL if options.small else LLAMA_8B):
            if re.search(options.only, program[0].name):
                add(*program)
    if options.corpus:
        import safetensors

        shutil.copytree(safetensors.__path__[0], folder / "safetensors", dirs_exist_ok=True)
    for inputs in sorted(options.corpus.glob("*/inputs.safetensors")) if options.corpus else []:
        source = resize_mesh(inputs.with_name("forward.mlir"), MAX_SHARING)
        target = add(Case(inputs.parent.name, MAX_SHARING, [], []), source, ["--grad"])
        for path in (inputs, inputs.with_name("expected.safetensors")):
            shutil.copyfile(path, target / path.name)

    (folder / "cases.json").write_text(json.dumps([asdict(case) for case in cases]))
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder}: {len(cases)} programs, {size / 2**20:.1f} MiB")
    if size > MAX_BYTES:
        sys.exit(f"that is more than {MAX_BYTES >> 20} MiB; pack fewer with --ranks or --only")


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


def count_gpus() -> int:
    """Asks the driver that mw-launch will use."""
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL(os.environ.get("MESHWRIGHT_LIBCUDA", "libcuda.so.1"))
    except OSError as error:
        sys.exit(f"the NVIDIA driver is missing: {error}")
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0 or not count:
        sys.exit("the NVIDIA driver finds no GPU")
    return count.value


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


def run(*command: object) -> tuple[int, str]:
    """Returns the status of `command`, and what it said."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    said = done.stdout.decode(errors="replace")
    return done.returncode, said or "ended without a message\n" * (done.returncode != 0)


@dataclass
class Outcome:
    name: str
    shares_gpus: bool
    verdict: str = "ok"
    reason: str = ""
    calls: dict[str, int] = field(default_factory=dict)
    step_ms: float | None = None
    eager_ms: float | None = None

    def __str__(self) -> str:
        text = self.verdict + ", taking turns on the GPUs" * self.shares_gpus
        if self.step_ms and self.eager_ms:
            text += f"; {self.step_ms:.2f} ms a step, {self.step_ms / self.eager_ms:.2f} times "
            text += f"the {self.eager_ms:.2f} ms of PyTorch's eager mode on one device"
        return f"{text}\n{self.reason}".rstrip()


class Checker:
    def __init__(self, options: argparse.Namespace, gpus: int, scratch: Path) -> None:
        self.options, self.gpus, self.scratch = options, gpus, scratch
        self.output = scratch / "output.safetensors"

    def share(self, ranks: int) -> list[str]:
        return ["--share-gpu"] * (ranks > self.gpus)

    def launch(self, case: Case, outcome: Outcome, *flags: str) -> str:
        """Returns what the run said, and records any fault in `outcome`."""
        traffic = self.scratch / "traffic.json"
        flags += (f"--timeout={self.options.timeout}", f"--traffic={traffic}")
        status, said = run(
            HERE / "mw-launch", HERE / case.name, *case.flags, *flags, *self.share(case.ranks)
        )
        if status != 0:
            outcome.reason = said
            return said
        outcome.calls = json.loads(traffic.read_text())["calls"]
        if missing := [name for name in case.calls if not outcome.calls.get(name)]:
            outcome.reason = f"it made no call of {', '.join(missing)}"
        return said

    def check_program(self, case: Case, outcome: Outcome) -> None:
        inputs, expected = (HERE / case.name / f"{x}.safetensors" for x in ("inputs", "expected"))
        flags = [f"--timeline={self.scratch / 'timeline.json'}"]
        if expected.exists():
            flags += [f"--inputs={inputs}", f"--output={self.output}"]
        self.launch(case, outcome, *flags)
        if expected.exists() and not outcome.reason:
            outcome.reason = compare(self.output, expected) or ""

    def check_layer(self, case: Case, outcome: Outcome) -> None:
        peer, eager = [sys.executable, HERE / LAYER, self.scratch], self.scratch / "eager_ms"
        repeats = self.options.repeats + 1
        if not eager.exists():
            manifest, device = HERE / case.name / "manifest.json", self.options.torch_device
            status, said = run(
                *peer, "--prepare", manifest, "--device", device, "--repeats", repeats
            )
            if status != 0:
                outcome.reason = said
                outcome.verdict = "SKIPPED" if status == SKIPPED else "FAILED"
                return
        files = f"--inputs={self.scratch / 'inputs.safetensors'}", f"--output={self.output}"
        timed = re.search(
            r"([\d.]+) ms a step", self.launch(case, outcome, *files, f"--repeat={repeats}")
        )
        if outcome.reason:
            return
        status, said = run(*peer)
        if status != 0:
            outcome.reason = said
        # Ranks that take turns have no speed to speak of.
        elif timed and not outcome.shares_gpus:
            outcome.step_ms, outcome.eager_ms = float(timed[1]), float(eager.read_text())

    def check(self, case: Case) -> Outcome:
        outcome = Outcome(case.name, case.ranks > self.gpus)
        (self.check_layer if case.kind == "layer" else self.check_program)(case, outcome)
        if outcome.reason and outcome.verdict == "ok":
            outcome.verdict = "FAILED"
        return outcome

    def time_all_reduce(self, ranks: int) -> bool:
        tool, size = HERE / "mw-bench-all-reduce", self.options.max_bytes
        status, said = run(tool, "nccl", ranks, size, *self.share(ranks))
        kind = "a local copy" if ranks == 1 else "a GPU each"
        if ranks > self.gpus:
            kind = "over sockets, taking turns on the GPU"
        print(f"\nAll-reduce on {ranks} rank(s), {kind}:\n{said}", end="", flush=True)
        return status == 0


def check_torch() -> str:
    with tempfile.TemporaryDirectory() as packages:
        status, environment = 0, dict(os.environ)
        if wheels := sorted(HERE.glob("*.whl")):
            install = ["install", "--quiet", "--no-index", "--no-deps", f"--target={packages}"]
            status = subprocess.call([sys.executable, "-m", "pip", *install, *wheels])
            paths = [packages, os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        status = status or subprocess.call([sys.executable, HERE / TORCH_CHECK], env=environment)
    verdict = {0: "ok", SKIPPED: "SKIPPED"}.get(status, "FAILED")
    print("torch:", verdict, flush=True)
    return verdict


def summarize(outcomes: list[Outcome], cases: list[Case]) -> bool:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    print(f"{verdicts['ok']} of {len(outcomes)} programs are right, {verdicts['SKIPPED']} skipped")
    calls: dict[str, Counter[str]] = {}
    for outcome, case in zip(outcomes, cases, strict=True):
        where = "between ranks that share a GPU" if outcome.shares_gpus else "between GPUs"
        if outcome.verdict == "ok":
            calls.setdefault(where if case.ranks > 1 else "on one rank", Counter()).update(
                outcome.calls
            )
    for where, counts in calls.items():
        print(f"NCCL calls {where}:", ", ".join(f"{counts[name]} {name}" for name in DATA_CALLS))
    if "between GPUs" not in calls:
        print("Nothing was shown to cross from one GPU to another.")
    return verdicts["ok"] > 0 and verdicts["FAILED"] == 0


def check(options: argparse.Namespace) -> bool:
    through_torch = check_torch() if re.search(options.only, "torch") else None
    is_right = through_torch != "FAILED"
    find_libraries()
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    gpus, driver = count_gpus(), os.environ.get("MESHWRIGHT_LIBCUDA")
    print(f"{gpus} GPU(s)" + f", according to {driver}" * bool(driver), flush=True)
    cases = [Case(**entry) for entry in json.loads((HERE / "cases.json").read_text())]
    cases = [case for case in cases if case.ranks <= max(gpus, MAX_SHARING)]
    cases = [case for case in cases if re.search(options.only, case.name)]
    if through_torch and not cases:
        return through_torch == "ok"
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(options, gpus, Path(scratch))
        for case in cases:
            start = time.monotonic()
            outcomes.append(checker.check(case))
            print(f"{case.name:16} {time.monotonic() - start:5.1f} s  {outcomes[-1]}", flush=True)
            if options.json:
                options.json.write_text(json.dumps([asdict(each) for each in outcomes], indent=2))
            if "cannot run on CUDA" in outcomes[-1].reason:
                return False
        is_right &= summarize(outcomes, cases)
        for ranks in (1, max(gpus, 2)):
            is_right &= checker.time_all_reduce(ranks)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to pack or to run")
    packing = parser.add_argument_group("packing")
    packing.add_argument("--pack", type=Path, metavar="FOLDER")
    packing.add_argument("--bin", type=Path, help="the folder of the tools; by default, build them")
    packing.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4, 8], choices=[1, 2, 4, 8])
    packing.add_argument(
        "--small", action="store_true", help="shrink the layer, to try this script"
    )
    packing.add_argument(
        "--corpus",
        type=Path,
        help="more cases: folders with forward.mlir, inputs.safetensors and expected.safetensors, "
        "as in build/test/corpus; this needs the safetensors package, which is packed along",
    )
    packing.add_argument(
        "--wheels",
        type=Path,
        nargs="+",
        default=[],
        help="that of scripts/wheel, and of ml_dtypes if the machine lacks it; the check of "
        "PyTorch installs them in a temporary folder",
    )
    checking = parser.add_argument_group("checking")
    checking.add_argument("--timeout", type=float, default=60, help="seconds for one wait")
    checking.add_argument("--max-bytes", type=int, default=1 << 22, help="of the timed all-reduce")
    checking.add_argument("--repeats", type=int, default=9, help="timed steps of the layer")
    checking.add_argument("--torch-device", default="cuda", choices=["cuda", "cpu"])
    checking.add_argument("--json", type=Path, metavar="FILE", help="for each case's outcome")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if options.pack:
        try:
            pack(options.pack, options)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"cannot pack: {error}")
        return 0
    if not (HERE / "cases.json").exists():
        parser.error("give --pack FOLDER, and then run the copy of this script in that folder")
    return int(not check(options))


if __name__ == "__main__":
    sys.exit(main())
