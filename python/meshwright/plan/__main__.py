"""Finds the fastest ways to train a model on a cluster. It needs no weights and no GPU."""

import argparse
import gc
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from .._files import write_text
from ..errors import MeshwrightError
from . import _hugging_face
from ._front import describe_machine, search
from ._page import format_page
from ._plans import Plan, save, to_document
from ._recipes import check_pins


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(f"{self.prog}: error: {message}")


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 to 2**31")
    return int(text)


def _bytes(text: str) -> int:
    try:
        if 1 <= float(text) < 2**60:
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of bytes, such as 70e9")


def _read_pins(texts: Sequence[str]) -> dict[str, Any]:
    pins: dict[str, Any] = {}
    for entry in filter(None, map(str.strip, ",".join(texts).split(","))):
        name, equals, value = map(str.strip, entry.partition("="))
        if not equals or name in pins:
            raise ValueError(f"--pin takes each choice once, as in dp=8,tp=4, and not '{entry}'")
        pins[name] = int(value) if value.isdecimal() else value
    return check_pins(pins)


def _parse_arguments() -> argparse.Namespace:
    parser = _Parser(prog="mw-plan", description=__doc__)
    add = parser.add_argument
    add("model", help="a Hugging Face name, folder or config.json; or a program, as FILE.mlir")
    add("--devices", type=_count, required=True, metavar="N")
    add("--sequence", type=_count, metavar="S", help="the tokens in a sequence")
    add("--batch", type=_count, metavar="B", help="the sequences in a step, on all devices")
    add("--machine", metavar="M", help="a preset or a machine file; h100 by default")
    add("--memory-limit", type=_bytes, metavar="BYTES", help="by default, the machine's memory")
    add(
        "--pin",
        action="append",
        default=[],
        metavar="dp=8,tp=4,...",
        help="fix any of dp, tp, pp, cp, ep, zero, recompute, microbatches, schedule and "
        "stages_per_rank",
    )
    add("--top", type=_count, default=4, metavar="K", help="how many plans to give; 4 by default")
    add("--json", type=Path, metavar="F", help="write the plans, for parallelize and mw-opt")
    add("--html", type=Path, metavar="F", help="write a page that compares them")
    add(
        "--differentiate-imported",
        action="store_true",
        help="vouch that a framework's program had no stopped gradient and no custom derivative",
    )
    arguments = parser.parse_args()
    arguments.is_program = arguments.model.endswith((".mlir", ".mlirbc"))
    sizes = arguments.sequence, arguments.batch
    if arguments.is_program and any(sizes):
        parser.error("a program has its own sizes, and takes neither --sequence nor --batch")
    if not arguments.is_program and not all(sizes):
        parser.error("a model needs --sequence and --batch")
    taken = {
        os.path.realpath(arguments.model): "the model",
        os.path.realpath(Path(arguments.model, "config.json")): "the model",
    }
    if arguments.machine and os.path.isfile(arguments.machine):
        taken[os.path.realpath(arguments.machine)] = "the machine file"
    for path in filter(None, (arguments.json, arguments.html)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write {path}: it is a folder, or its folder does not exist")
        if (target := os.path.realpath(path)) in taken:
            parser.error(f"{path} is {taken[target]}, and would be lost")
        taken[target] = "the file for the plans"
    return arguments


def _format_table(plans: Sequence[Plan]) -> str:
    def list_cells(plan: Plan) -> dict[str, str]:
        recipe, rate = plan.recipe, plan.figures.get("tokens_per_s")
        chunks = f" x{recipe['stages_per_rank']}" if "stages_per_rank" in recipe else ""
        return {
            **{name: str(recipe[name]) for name in ("dp", "tp", "pp", "cp", "ep", "zero")},
            "microbatches": str(recipe["microbatches"]),
            "schedule": recipe.get("schedule", "-") + chunks,
            "recompute": recipe["recompute"],
            "step": f"{plan.simulated_step_s:.4g} s",
            "MFU": f"{plan.mfu:.1%}",
            "tokens/s": f"{rate:,.0f}" if rate else "-",
            "memory": f"{plan.peak_bytes / 1e9:.3g} GB",
            "limited by": plan.figures["limit"],
        }

    rows = list(map(list_cells, plans))
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = 0
    job = plans[0].job
    batch = (
        f"{job.batch:,} x {job.sequence:,} tokens" if job.sequence else f"a batch of {job.batch:,}"
    )
    title = f"{job.model} on {job.devices:,} x {job.machine}, {batch} a step (simulated)"
    return "\n".join([title, "", *("  ".join(map(str.rjust, line, widths)) for line in lines)])


def _run(arguments: argparse.Namespace) -> None:
    start = time.monotonic()

    def tell(phase: str) -> None:
        print(f"mw-plan: {time.monotonic() - start:5.1f} s  {phase}", file=sys.stderr, flush=True)

    # Both are quick to check, and PyTorch is slow to load.
    pins = _read_pins(arguments.pin)
    describe_machine(arguments.machine)
    model, batch = Path(arguments.model), None
    if not arguments.is_program:
        tell("loading the configuration")
        # Importing makes millions of objects, none of them garbage.
        gc.disable()
        model, batch = _hugging_face.make_model(
            arguments.model, arguments.batch, arguments.sequence
        )
        gc.freeze()
        gc.enable()
    options: dict[str, Any] = (
        {"differentiate_imported": True} if arguments.differentiate_imported else {}
    )
    plans = search(
        model,
        kwargs=batch,
        devices=arguments.devices,
        machine=arguments.machine,
        memory_limit=arguments.memory_limit,
        pin=pins,
        count=arguments.top,
        name=arguments.model,
        on_progress=tell,
        **options,
    )
    print(_format_table(plans))
    if arguments.json:
        save(plans, arguments.json)
    if arguments.html:
        write_text(arguments.html, format_page(to_document(plans), arguments.json))


def main() -> None:
    try:
        _run(_parse_arguments())
    except (MeshwrightError, OSError, TypeError, ValueError) as error:
        sys.exit(f"mw-plan: {'' if 'error: ' in str(error) else 'error: '}{error}")
    except KeyboardInterrupt:
        sys.exit("mw-plan: error: interrupted")


if __name__ == "__main__":
    main()
