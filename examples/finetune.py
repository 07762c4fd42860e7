#!/usr/bin/env python3
"""Fine-tunes pretrained DistilGPT2: torchrun --nproc-per-node 4 examples/finetune.py

Without the lines marked `# parallel`, and with `model.save_pretrained`, it is a script for one
device. It needs `pip install '.[torch]' transformers`, and downloads 350 MB once.
"""

import argparse
import os
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import meshwright.torch  # parallel

NAME = "distilbert/distilgpt2"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    parser.add_argument("--output", type=Path, default=Path("finetuned"))
    parser.add_argument("--mesh", type=int, nargs=2, default=[2, 2], metavar=("DP", "TP"))
    parser.add_argument("--batch", type=int, default=4, help="paragraphs in a step")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--stop", type=int, help="save and end after this step")
    parser.add_argument("--resume", type=Path, metavar="CHECKPOINT", help="on any mesh")
    options = parser.parse_args()
    if options.batch % options.mesh[0]:
        parser.error("DP must divide the batch")
    return options


def make_batches(tokenizer: Any, options: argparse.Namespace) -> list[dict[str, torch.Tensor]]:
    text = options.text.read_text("utf-8-sig") if options.text else "\n\n".join(topics.values())
    paragraphs = [" ".join(part.split()) for part in text.split("\n\n") if len(part.split()) > 4]
    batches = []
    for indices in torch.randint(len(paragraphs), (options.steps, options.batch)):
        # Each new length is captured again, so lengths are rounded up.
        batch = tokenizer(
            [paragraphs[index] for index in indices],
            padding=True,
            pad_to_multiple_of=32,
            truncation=True,
            max_length=96,
            return_tensors="pt",
        )
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        batches.append({**batch, "labels": labels})
    return batches


def main() -> None:
    options = parse_options()
    is_first = os.environ.get("RANK", "0") == "0"
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, pad_token="<|endoftext|>")
    batches = make_batches(tokenizer, options)
    dropouts = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], options.dropout)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, use_cache=False, **dropouts)

    mesh = dist.init_device_mesh(device.type, options.mesh, mesh_dim_names=("dp", "tp"))  # parallel
    dp, rank = mesh.size(0), mesh.get_local_rank("dp")  # parallel
    batches = [{key: t.chunk(dp)[rank] for key, t in b.items()} for b in batches]  # parallel
    meshwright.torch.parallelize(model.train(), mesh, (), batches[0], outputs=["loss"])  # parallel

    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, 2, options.steps)

    def get_state() -> dict[str, Any]:
        weights, moments = get_state_dict(model, optimizer)
        progress = {"schedule": schedule.state_dict(), "random": torch.get_rng_state()}
        return {"weights": weights, "moments": moments, **progress}

    if options.resume:
        dcp.load(state := get_state(), checkpoint_id=options.resume)
        set_state_dict(
            model, optimizer, model_state_dict=state["weights"], optim_state_dict=state["moments"]
        )
        schedule.load_state_dict(state["schedule"])
        torch.set_rng_state(state["random"])

    for batch in batches[schedule.last_epoch : options.stop]:
        loss = model(**{key: tensor.to(device) for key, tensor in batch.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if is_first:
            print(f"step {schedule.last_epoch}: loss {loss.item():.5f}", flush=True)

    dcp.save(get_state(), checkpoint_id=options.output / f"step-{schedule.last_epoch}")
    meshwright.torch.save_pretrained(model, options.output / "model")
    if is_first:
        tokenizer.save_pretrained(options.output / "model")
    dist.destroy_process_group()  # parallel


if __name__ == "__main__":
    main()
