"""The properties that every generated program must have."""

import json
import re
import shlex
import subprocess

import differences
import tensor_files
from generator import generate
from generator.models import draw_pipeline, generate_step

# Only a guard against a hang; a run takes about a second.
TIMEOUT_SECONDS = 300


class Failure(Exception):
    pass


def _run(*command):
    """Returns what the command printed, on both streams."""
    command = list(map(str, command))
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"{shlex.join(command)}\ndid not end") from None
    if done.returncode != 0:
        # Dumps of the IR may come before the message.
        message = re.sub(r"(?ms)^// -----// IR Dump.*?^}$", "", done.stderr + done.stdout).strip()
        raise Failure(f"{shlex.join(command)}\nexited with {done.returncode}:\n{message[:3000]}")
    return done.stdout + done.stderr


def _write(folder, name, text, tensors):
    """Returns the arguments that make mw-run run the program on the tensors."""
    source, inputs = folder / f"{name}.mlir", folder / f"{name}.safetensors"
    source.write_text(text)
    tensor_files.write_arguments(inputs, tensors)
    return source, "--inputs", inputs


def _tensors(program):
    return [(a.value.dtype, a.value.shape, a.elements) for a in program.arguments]


def check_stages(source, options):
    """Every op has a rule, and each stage's output verifies and round-trips."""
    dumps = source.with_name("stages")
    remarks = _run(
        "mw-opt",
        source,
        f"--mw-pipeline={options}",
        "--mlir-print-ir-after-all",
        f"--mlir-print-ir-tree-dir={dumps}",
        "--mlir-print-ir-module-scope",
        "--mlir-disable-threading",
        "-o",
        source.with_name("partitioned.mlir"),
    )
    if fallback := re.search(".*has no sharding rule.*", remarks):
        raise Failure(fallback[0])
    outputs = [path.read_text() for path in sorted(dumps.rglob("*.mlir"))]
    if not outputs:
        raise Failure(f"mw-opt wrote nothing to {dumps}")
    stages = source.with_name("stages.mlir")
    # The line above each dump would be taken for a separator.
    stages.write_text("// -----\n".join(text.replace("// -----// ", "// ") for text in outputs))
    _run("mw-opt", stages, "--split-input-file", "--verify-roundtrip")


def check_forward(seed, folder, max_steps, chunks, options):
    """The sharded program computes what the unsharded one does."""
    program = generate(seed, max_steps=max_steps, chunks=chunks)
    arguments = _write(folder, "program", program.text, _tensors(program))
    check_stages(arguments[0], " ".join(options))
    flags = [f"--{option}" for option in options]
    _run("mw-run", *arguments, *flags, "--check", *["--rtol=0"] * program.is_exact)


def check_gradients(seed, folder, max_steps, chunks, options):
    """The sharded gradients agree with finite differences of the unsharded loss."""
    program = generate(seed, differentiable=True, max_steps=max_steps, chunks=chunks)
    arguments = _write(folder, "program", program.text, _tensors(program))
    economies = ["regather", "", "recompute=full", "zero=3", "", "recompute=selective", ""]
    options = [*options, "grad", *economies[seed % len(economies)].split()]
    check_stages(arguments[0], " ".join(options))
    output = folder / "gradients.safetensors"
    # A gradient that cancels to zero is all rounding, so it needs an absolute tolerance.
    _run(
        "mw-run",
        *arguments,
        *(f"--{option}" for option in options),
        "--check",
        "--atol=1e-9",
        "--output",
        output,
    )
    [loss], *gradients = tensor_files.read_results(output)

    whole = generate(seed, differentiable=True, sharded=False, max_steps=max_steps)
    probe = differences.Probe(whole, seed)
    output = folder / "losses.safetensors"
    arguments = _write(folder, "probe", probe.text, _tensors(whole) + probe.tensors)
    _run("mw-run", *arguments, "--output", output)
    if mismatch := probe.compare(loss, gradients, tensor_files.read_results(output)[0]):
        raise Failure(mismatch)


def _find_peak(source, options):
    report = source.with_name("report.json")
    pipeline = f"--mw-pipeline={' '.join(options)}"
    _run("mw-opt", source, pipeline, f"--mw-report=file={report}", "-o", "/dev/null")
    return json.loads(report.read_text())["peak_bytes"]


def check_step(seed, folder, max_steps, chunks, options, ranks=None):
    """No way of saving memory changes a model's loss or its gradients."""
    text, economies, holds_backward = generate_step(seed, ranks)
    source = folder / "program.mlir"
    source.write_text(text)
    if holds_backward:
        _run("mw-opt", source, "--mw-grad", "--mw-strip-gradient-ops", "-o", source)
    options = [*options, *economies, *["grad"] * (not holds_backward)]
    if "recompute=auto" in options:
        # Between what the plainest and the leanest plan hold, so that there is a choice.
        others = [option for option in options if option not in ("auto", "recompute=auto")]
        plain, lean = (
            _find_peak(source, [*others, f"recompute={level}"]) for level in ("auto", "full")
        )
        options.append(f"memory-limit={max(lean, (plain + lean) // 2)}")
    check_stages(source, " ".join(options))
    _run("mw-run", source, *(f"--{option}" for option in options), "--check")


def check_pipeline(seed, folder, max_steps, chunks, options):
    """Nor does any cut or schedule, together with those."""
    ranks, pipeline = draw_pipeline(seed)
    check_step(seed, folder, max_steps, chunks, [*options, *pipeline], ranks)
