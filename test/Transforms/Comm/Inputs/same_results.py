"""usage: same_results.py FILE MW_OPT_ARGUMENT...

Runs each function of FILE as one device's program, before and after mw-opt, on
random f32 arguments that differ between all devices. Every device must get the
same results both times, and must not send more. Signatures are on one line.
"""

import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.numpy import load_file


def run(program):
    with tempfile.TemporaryDirectory() as folder:
        output, traffic = Path(folder, "output"), Path(folder, "traffic")
        command = ["mw-run", "-", "--output", output, "--traffic", traffic]
        subprocess.run(command, input=program, text=True, check=True)
        values = [
            x for _, result in sorted(load_file(output).items()) for x in result.ravel().tolist()
        ]
        return values, json.loads(traffic.read_text())["bytes_sent"]


def main(path, *arguments):
    source = Path(path).read_text()
    preamble = source[: source.index("func.func")]
    axes = ", ".join(re.findall(r'("\w+")=\d+', preamble))

    def split_everywhere(match):
        dims = "{" + axes + "}" + ", {}" * (match[0].count("x") - 1)
        return f"{match[0]} {{mw.sharding = #mw.sharding<@mesh, [{dims}]>}}"

    functions = re.findall(
        r"^func.func @(\w+)(.*?) -> \(?(.*?)\)? \{\n(.*?^\})", source, re.M | re.S
    )
    assert len(functions) == source.count("\nfunc.func")
    for name, inputs, results, body in functions:
        signature = re.sub(r"tensor<.*?>", split_everywhere, f"{inputs} -> ({results})")
        before = (
            f"{preamble}func.func @main{signature} attributes {{mw.partitioned = @mesh}} {{\n{body}"
        )
        after = subprocess.check_output(["mw-opt", *arguments], input=before, text=True)
        (expected, budget), (got, sent) = run(before), run(after)
        tolerance = 1e-5 * max(map(abs, expected))
        assert sent <= budget, f"@{name} sends {sent} bytes, not {budget}"
        assert all(
            math.isclose(a, b, abs_tol=tolerance) for a, b in zip(got, expected, strict=True)
        ), f"@{name} gives {got}, not {expected}"


main(*sys.argv[1:])
