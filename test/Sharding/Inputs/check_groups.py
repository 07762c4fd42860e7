"""Compares mw-topology with the reference cases in a file. Usage: check_groups.py FILE"""

import json
import subprocess
import sys
from pathlib import Path

MESSAGES = {
    "non_positive_size": "must be positive",
    "unsupported_topology": "which does not divide the",
    "world_mismatch": "but the other sizes make it",
    "world_not_divisible": "does not divide a world",
}


def ask(sizes):
    arguments = [f"{name}={size}" for name, size in sizes.items() if size is not None]
    done = subprocess.run(["mw-topology", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr


def check_extension(case, answer):
    """The reference refuses these sizes, but they have a layout."""
    world = case["dp"] * case["sp"] * case["tp"]
    assert answer["world"] == world
    runs = [list(range(first, first + case["ep"])) for first in range(0, world, case["ep"])]
    assert answer["groups"]["ep"] == runs
    assert answer["groups"]["expert_dp"] == [list(ranks) for ranks in zip(*runs, strict=True)]
    assert answer["groups"]["tp"][0] == list(range(case["tp"]))


def check(case):
    """Returns whether the case agrees, or is a refusal that has become a layout."""
    error = case.get("error")
    if "tp" in case:
        sizes = {name: case[name] for name in ("tp", "dp", "ep")}
        answer = ask(sizes | {"ulysses": case["sp"], "world": case.get("given_world")})
    else:
        answer = ask({name: case[name] for name in ("world", "ulysses", "cp")})
    if error in ("sp_unsupported", "unsupported_topology"):
        if case["dp"] * case["sp"] * case["tp"] % case["ep"] == 0:
            check_extension(case, answer)
            return "extended"
        error = "unsupported_topology"
    if error:
        assert isinstance(answer, str) and MESSAGES[error] in answer, (case, answer)
        return "agree"

    for key in ("topology", "world", "is_cross_dp_ep"):
        assert key not in case or answer[key] == case[key], (case, answer)
    for name, groups in case["groups"].items():
        if groups is not None:
            assert answer["groups"][name] == groups, (case, name, answer)
        elif name != "dp":  # The reference makes no group of one, and "dp" only on request.
            assert answer["groups"][name] == [[rank] for rank in range(answer["world"])], case
    return "agree"


outcomes = [check(json.loads(line)) for line in Path(sys.argv[1]).read_text().splitlines()]
print(f"{outcomes.count('agree')} agree, {outcomes.count('extended')} extended")
