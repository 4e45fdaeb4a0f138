"""Records what transformers computes for the chat example's tests and benchmark.

Run `python -m dev.record_chat` with third_party/reference.txt installed.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from dev import tiny_language_model as tiny
from dev.command import ROOT

DATA = ROOT / "tests/data/chat"
BENCHMARK = ROOT / "examples/chat/expected.json"


def record_tiny(family: str) -> None:
    """The logits after each token, and the configuration as this version spells it."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = tiny.write(Path(scratch), family)
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        if any(loading.values()):
            raise SystemExit(f"{family}: {loading}")
        np.save(DATA / f"{family}.npy", model(torch.tensor([tiny.TOKENS])).logits[0].detach().numpy())
        model.config.save_pretrained(folder)
        shutil.copy(folder / "config.json", DATA / f"{family}.json")


def record_benchmark() -> None:
    record = json.loads(BENCHMARK.read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(record["model"])
    model = transformers.AutoModelForCausalLM.from_pretrained(record["model"], dtype=torch.float32)
    messages = [{"role": "user", "content": record["prompt"]}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    tokens = model.generate(**prompt, do_sample=False, max_new_tokens=16)[0, prompt["input_ids"].shape[1] :]
    record |= {"reply": tokenizer.decode(tokens), "by": f"transformers {transformers.__version__}"}
    BENCHMARK.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    for name in tiny.CONFIGS:
        record_tiny(name)
    record_benchmark()
