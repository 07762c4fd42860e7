"""Damages valid files at random, and checks that the tools answer with a result or a message.

See docs/testing.md.
"""

import argparse
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import tensor_files

TESTS = Path(__file__).resolve().parents[1]
SCALE = TESTS / "Run/Inputs/scale.mlir"
SPLIT = "\n// -----\n"
TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[%@#!^][\w.$]+|[A-Za-wyz_][\w.]*|\d+|->|\S')
NUMBERS = [0, 1, 2, 3, 7, -1, -2, 2**20, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64]
BATCH = 100


def get_kind(token):
    return "0" if token.isdigit() else "a" if token[0].isalpha() else token[0]


def mutate_text(text, chance):
    """Mostly replaces a token by one of its kind, so that the parser hands the result on."""
    tokens = list(TOKEN.finditer(text))
    kinds = [kind for kind in '000""a%@#' if any(get_kind(t[0]) == kind for t in tokens)]
    kind = chance.choice(kinds)
    peers = [token for token in tokens if get_kind(token[0]) == kind]
    token = chance.choice(peers)
    draw = chance.random()
    if draw < 0.15:
        token = chance.choice(tokens)
        new = chance.choice(["", f"{token[0]} {token[0]}", chance.choice(tokens)[0]])
    elif draw < 0.3:
        # One entry fewer, or one more, in a list.
        token = chance.choice(list(re.finditer(r", [^,\])}>\n]+", text)) or tokens)
        new = chance.choice(["", token[0] * 2])
    elif kind != "0":
        new = chance.choice(peers)[0]
    else:
        new = str(chance.choice(NUMBERS))
        if draw > 0.6:
            # Everywhere, so that the shapes still agree.
            return re.sub(rf"(?<![\d%a-wyz.]){token[0]}(?!\d)", new, text)
    return text[: token.start()] + new + text[token.end() :]


@cache
def find_programs():
    """The small programs of the tests, without their comments."""
    programs = {}
    for folder in ("Dialect", "Rules", "Sharding", "HardCases", "Transforms"):
        for path in sorted((TESTS / folder).rglob("*.mlir")):
            for index, part in enumerate(path.read_text().split(SPLIT)):
                text = re.sub(r"(?m)^\s*//.*\n", "", part)
                if "expected-error" not in part and "func" in text and len(text) < 4000:
                    programs[f"{path.parent.name}-{path.stem}-{index}"] = text
    return programs


def find_fault(command, excuse=None):
    """A crash that the tool blames on its input is a fault unless the messages match `excuse`."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    run = subprocess.run(command, preexec_fn=limit, env=environment, check=False, **streams)
    if run.returncode not in (0, 1):
        return f"status {run.returncode}"
    if run.returncode == 1 and b"error" not in run.stderr:
        return "no message"
    if b"MLIR crashed" in run.stderr and not (excuse and re.search(excuse, run.stderr)):
        return "a crash while reading"
    return None


def check_programs(mutants, flags, folder):
    """Tries many in one process, and halves a batch that has a fault."""
    path = folder / f"{mutants[0][0]}.mlir"
    path.write_text(SPLIT.join(text for _, text in mutants))
    command = ["mw-opt", path, "--split-input-file", "--mlir-disable-threading", *flags]
    # Some of MLIR's own ops report a syntax error, and then crash.
    fault = find_fault(command, rb":\d+: error" if len(mutants) == 1 else None)
    if fault and len(mutants) == 1:
        yield fault, command
        return
    path.unlink()
    if fault:
        for half in (mutants[: len(mutants) // 2], mutants[len(mutants) // 2 :]):
            yield from check_programs(half, flags, folder)


def check_ir(seeds, flags, folder):
    """A mutant depends on its own program alone, so that a new test changes no other's."""
    mutants = [
        (f"{name}-{seed}", mutate_text(text, random.Random(f"{seed} {text}")))
        for seed in seeds
        for name, text in find_programs().items()
    ]
    assert mutants, "no programs were found"
    for start in range(0, len(mutants), BATCH):
        yield from check_programs(mutants[start : start + BATCH], flags, folder)


def check_other_files(seeds, folder):
    subprocess.run(["mw-opt", SCALE, "--emit-bytecode", "-o", folder / "bytecode"], check=True)
    unnamed = SCALE.read_bytes().replace(b'mw.name = "v", ', b"")
    subprocess.run(["mw-run", "-", "--emit", folder / "program"], input=unnamed, check=True)
    tensor_files.write_arguments(folder / "inputs", [("f32", [3], [1, 2, 3])] * 2)
    machine = (TESTS.parent / "machines/h100.json").read_text()
    inputs = (folder / "inputs").read_bytes()
    end = 8 + int.from_bytes(inputs[:8], "little")

    for seed in seeds:
        chance = random.Random(seed)
        path = folder / str(seed)
        if seed % 3 == 0:
            path.write_text(mutate_text(machine, chance))
            command = ["mw-opt", SCALE, f"--mw-pipeline=auto machine={path}", "--mw-report"]
        elif seed % 3 == 1:
            header = mutate_text(inputs[8:end].decode(), chance).encode()
            path.write_bytes(len(header).to_bytes(8, "little") + header + inputs[end:])
            command = ["mw-launch", folder / "program", "--inputs", path, "--print"]
        else:
            # MLIR's reader trusts bytecode, so any message will do.
            data = bytearray((folder / "bytecode").read_bytes())
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
            path.write_bytes(data)
            command = ["mw-opt", path, "--mw-pipeline"]
        if fault := find_fault(command, b"error" if seed % 3 == 2 else None):
            yield fault, command
        else:
            path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["ir", "files"], help="IR as text, or the other inputs")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
    parser.add_argument("--flag", action="append", default=[], help="for mw-opt, with ir")
    parser.add_argument("--keep", type=Path, help="where failing files stay")
    options = parser.parse_args()
    folder = options.keep or Path(tempfile.mkdtemp(prefix="mw-mutations-"))
    folder.mkdir(parents=True, exist_ok=True)
    seeds = range(options.seed, options.seed + options.count)
    if options.kind == "ir":
        faults = check_ir(seeds, options.flag, folder)
    else:
        faults = check_other_files(seeds, folder)
    count = 0
    for fault, command in faults:
        print(f"{fault}:", *command, flush=True)
        count += 1
    print(f"{count} fault(s)")
    return count > 0


if __name__ == "__main__":
    sys.exit(main())
