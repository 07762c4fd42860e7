"""Runs dispatches of variable and of fixed size, and compares their tables and results.

Usage: check_dispatch.py SCRATCH_DIRECTORY CASES.jsonl [MW_RUN_FLAG...]

A case gives each rank's tokens, ids and weights. Expert e multiplies its input by e + 1. Every
table must match the model below, and also the case's own `outputs` if it has any.
"""

import json
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

import tensor_files

BLOCK = 4
BLOCK_TABLES = ("sorted_slots", "block_experts", "padded_count")
REFERENCE_NAMES = {
    "recv_token_indices": "token_indices",
    "recv_local_expert": "local_experts",
    "recv_weights": "weights",
    "reorder_indices": "dst2src",
    "send_tokens_dedup": "send_tokens",
}


def model(case, rank, capacity):
    """One rank's tables and combined tokens, without unused entries."""
    ranks, local = range(case["ep"]), case["local_experts"]

    def slots(sender, receiver):
        given = case["inputs"][sender]
        return [
            (token, expert % local, weight)
            for token, ids in enumerate(given["topk_ids"])
            for expert, weight in zip(ids, given["topk_weights"][token], strict=True)
            if expert // local == receiver
        ]

    received = [slot for sender in ranks for slot in slots(sender, rank)]
    groups = [[i for i, slot in enumerate(received) if slot[1] == e] for e in range(local)]
    segments = [group + [-1] * ((capacity or 0) - len(group)) for group in groups]
    rows = [slot for segment in segments for slot in segment]
    blocks = [group + [-1] * (-len(group) % BLOCK) for group in groups]
    own = case["inputs"][rank]
    return {
        "send_splits": [len(slots(rank, peer)) for peer in ranks],
        "recv_splits": [len(slots(peer, rank)) for peer in ranks],
        "send_tokens": [len({slot[0] for slot in slots(rank, peer)}) for peer in ranks],
        "recv_tokens": [len({slot[0] for slot in slots(peer, rank)}) for peer in ranks],
        "token_indices": [slot[0] for slot in received],
        "local_experts": [slot[1] for slot in received],
        "weights": [slot[2] for slot in received],
        "src2dst": [rows.index(slot) for slot in range(len(received))],
        "dst2src": rows,
        "tokens_per_expert": [len(group) for group in groups],
        "seg_indptr": [0, *accumulate(map(len, segments))],
        "sorted_slots": [slot for block in blocks for slot in block],
        "block_experts": [e for e, block in enumerate(blocks) for _ in block[::BLOCK]],
        "padded_count": [sum(map(len, blocks))],
        "combined": [
            element
            * sum(weight * (expert + 1) for expert, weight in zip(ids, weights, strict=True))
            for token, ids, weights in zip(
                own["hidden"], own["topk_ids"], own["topk_weights"], strict=True
            )
            for element in token
        ],
    }


def write_program(case, width, capacity):
    """The program, and the names of its results."""
    ep, local, choices = case["ep"], case["local_experts"], case["top_k"]
    tokens, experts = ep * case["max_tokens_per_rank"], ep * local
    slots = tokens * choices
    rows = capacity * local if capacity else slots
    blocks = (rows + local * (BLOCK - 1)) // BLOCK
    lengths = {
        **dict.fromkeys(("send_splits", "recv_splits", "send_tokens", "recv_tokens"), ep),
        **dict.fromkeys(("token_indices", "local_experts", "weights", "src2dst"), slots),
        "dst2src": rows,
        "tokens_per_expert": local,
        "seg_indptr": local + 1,
        "sorted_slots": blocks * BLOCK,
        "block_experts": blocks,
        "padded_count": 1,
    }
    types = {n: f"tensor<{ep}x{k}x{'f' if n == 'weights' else 'i'}32>" for n, k in lengths.items()}
    tables = "\n".join(
        f"%{n} = mw.moe.table {n} {f'block {BLOCK}' * (n in BLOCK_TABLES)} of %1 : {t}"
        for n, t in types.items()
    )
    types["combined"] = "!x"
    return (
        list(types),
        f"""
        mw.mesh @mesh = <topology ep={ep}>
        !x = tensor<{tokens}x{width}xf32>
        !ids = tensor<{tokens}x{choices}xi32>
        !w = tensor<{tokens}x{choices}xf32>
        !rows = tensor<{ep * rows}x{width}xf32>
        !experts = tensor<{experts}x{width}x{width}xf32>
        func.func @main(%x: !x, %ids: !ids, %w: !w, %experts: !experts)
            -> ({", ".join(types.values())}) {{
          %0 = mw.moe.dispatch_start %x, %ids, %w experts {experts} over @mesh {{"ep"}}
              {f"capacity {capacity}" if capacity else ""} : !x, !ids, !w
          %rows, %1 = mw.moe.dispatch_finish %0 : !rows
          {tables}
          %outputs = mw.moe.grouped_matmul %rows, %experts by %1 : !rows, !experts -> !rows
          %2 = mw.moe.combine_start %outputs by %1 : !rows
          %combined = mw.moe.combine_finish %2 : !x
          return {", ".join(f"%{name}" for name in types)} : {", ".join(types.values())}
        }}""",
    )


def make_inputs(case, width):
    """Each rank's tokens are filled up with idle ones."""
    most, experts = case["max_tokens_per_rank"], case["ep"] * case["local_experts"]

    def join(key, dtype, columns, filler):
        values = []
        for given in case["inputs"]:
            values += [value for row in given[key] for value in row]
            values += [filler] * columns * (most - len(given[key]))
        return dtype, [case["ep"] * most, columns], values

    units = [i == j for i in range(width) for j in range(width)]
    scales = [(expert + 1) * unit for expert in range(experts) for unit in units]
    return {
        "arg0": join("hidden", "F32", width, 7),
        "arg1": join("topk_ids", "I32", case["top_k"], -1),
        "arg2": join("topk_weights", "F32", case["top_k"], 7),
        "arg3": ("F32", [experts, width, width], scales),
    }


def get_reference(case, rank, capacity):
    """What the case itself says. Its rows are packed, unlike those of a fixed capacity."""
    if "outputs" not in case:
        return {}
    tables = {REFERENCE_NAMES.get(name, name): t for name, t in case["outputs"][rank].items()}
    tables["combined"] = [element for token in tables["combined"] for element in token]
    if capacity:
        assert capacity == case["low_latency"]["capacity"]
        assert capacity * case["local_experts"] == case["low_latency"]["num_slots"]
        del tables["src2dst"], tables["dst2src"]
        tables["seg_indptr"] = case["low_latency"]["seg_indptr"]
    return tables


def check(case, capacity, scratch, flags):
    width = max((len(row) for given in case["inputs"] for row in given["hidden"]), default=2)
    names, program = write_program(case, width, capacity)
    inputs, outputs = scratch / "inputs", scratch / "outputs"
    tensor_files.write(inputs, make_inputs(case, width))
    (scratch / "case.mlir").write_text(program)
    command = ["mw-run", scratch / "case.mlir", "--inputs", inputs, "--output", outputs, *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    results = tensor_files.read(outputs)
    for rank in range(case["ep"]):
        expected = [*model(case, rank, capacity).items()]
        expected += get_reference(case, rank, capacity).items()
        for name, used in expected:
            values = results[f"result{names.index(name)}"][2]
            length = len(values) // case["ep"]
            own = values[rank * length : (rank + 1) * length]
            unused = [0 if name in ("weights", "combined") else -1] * (length - len(used))
            if own != used + unused:
                sys.exit(f"case {case['id']}, {capacity=}, {rank=}: {name} is {own}, not {used}")


def main():
    scratch, cases = Path(sys.argv[1]), Path(sys.argv[2]).read_text().splitlines()
    scratch.mkdir(parents=True, exist_ok=True)
    for case in map(json.loads, cases):
        for capacity in (None, case["ep"] * case["max_tokens_per_rank"]):
            check(case, capacity, scratch, sys.argv[3:])
    print(len(cases), "cases agree")


if __name__ == "__main__":
    main()
