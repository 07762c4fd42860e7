"""Measures this cluster's kernels and links, and writes a machine file.

Start it as you would a training job, with a rank for each device:

    torchrun --nnodes 2 --nproc-per-node 8 ... -m meshwright.calibrate -o cluster.json
"""

import argparse
import json
import math
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from .._files import write_text
from . import measure_machine


def _parse_positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(
        "meshwright.calibrate", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "-o", "--output", type=Path, default="machine.json", help="rank 0 writes it"
    )
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument(
        "--peak-flops",
        type=_parse_positive,
        help="the data sheet's dense 16-bit rate, for MFU; by default, the best that is measured",
    )
    parser.add_argument("--seconds", type=_parse_positive, default=0.3, help="for each measurement")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this under torchrun, with a rank for each device")
    if options.device == "cuda" and torch.cuda.device_count() <= int(os.environ["LOCAL_RANK"]):
        parser.error(f"this node has {torch.cuda.device_count()} GPU(s), and more ranks")
    if os.environ["RANK"] == "0" and (
        options.output.is_dir() or not os.access(options.output.absolute().parent, os.W_OK)
    ):
        parser.error(f"cannot write {options.output}")

    device = torch.device(options.device)
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        machine = measure_machine(device, seconds=options.seconds)
        machine["flops"] = options.peak_flops or machine["flops"]
        if dist.get_rank() == 0:
            rounded = json.loads(
                json.dumps(machine), parse_float=lambda x: float(f"{float(x):.3g}")
            )
            write_text(options.output, json.dumps(rounded, indent=2) + "\n")
            print(f"Wrote {options.output}. {machine['about']}.")
    except (OSError, ValueError) as error:
        sys.exit(f"meshwright.calibrate: error: {error}")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
