"""Generates a reply on the CPU and again with the NPU, compares them, and times each token."""

import itertools
import json
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from examples.chat.__main__ import start
from examples.chat.checkpoint import ChatError

TOKENS = 16
LEAST_NPU_SHARE = 0.7
MOST_SECONDS = 10
#: Of a later token's cycles, over those in which the bus carries the weights.
MOST_OVER_BUS = 1.3
ROW_BYTES = 16
ITCM_BYTES, DTCM_BYTES = 8 << 10, 32 << 10


@dataclass
class Reply:
    tokens: list[int]
    text: str
    #: The process's CPU time for each token. The first takes in the whole prompt.
    seconds: list[float]
    npu_share: float
    #: How many kernels had run when the first token came.
    first_kernels: int
    weight_bytes: int


def generate(model: str, prompt: str, statistics: Path, *, cpu: bool) -> Reply:
    conversation = start(model, cpu=cpu)
    tokens, times = [], [time.process_time()]
    first_kernels = 0
    for token in conversation.reply(prompt, TOKENS):
        tokens.append(token)
        times.append(time.process_time())
        if len(tokens) == 1:
            first_kernels = statistics.read_text().count("\n")
    seconds = [end - begin for begin, end in itertools.pairwise(times)]
    costs = conversation.model.costs
    share = costs["npu_macs"] / max(1, costs["npu_macs"] + costs["host_macs"])
    return Reply(
        tokens, conversation.text(tokens), seconds, share, first_kernels, conversation.model.weight_bytes
    )


def main() -> None:
    expected = json.loads(Path(__file__).with_name("expected.json").read_text())
    with tempfile.NamedTemporaryFile("r") as statistics:
        os.environ.update(CORALNPU_STATS_FORMAT="json", CORALNPU_STATS_FILE=statistics.name)
        cpu = generate(expected["model"], expected["prompt"], Path(statistics.name), cpu=True)
        npu = generate(expected["model"], expected["prompt"], Path(statistics.name), cpu=False)
        kernels = [json.loads(line) for line in statistics]

    first, *later = npu.seconds
    memories = {(kernel["memory"]["itcm"]["size"], kernel["memory"]["dtcm"]["size"]) for kernel in kernels}
    cycles = sum(kernel["cycles"]["total"] for kernel in kernels)
    print(f"You: {expected['prompt']}\nModel: {npu.text}")
    print(f"{len(kernels):,} kernels ran, in an estimated {cycles:,} cycles.")
    print(
        f"The prompt and the first token took {first:.1f} s, and a later one {sum(later) / len(later):.2f} s."
    )
    each = sum(kernel["cycles"]["total"] for kernel in kernels[npu.first_kernels :]) // len(later)
    on_bus = npu.weight_bytes // ROW_BYTES * (kernels[0]["system"]["weights_latency"] + 2)
    print(f"A later token takes an estimated {each:,} cycles, and its weights need {on_bus:,} on the bus.")
    mean = sum(npu.seconds) / len(npu.seconds)
    checks = {
        f"{TOKENS} tokens equal the CPU's": len(npu.tokens) == TOKENS and npu.tokens == cpu.tokens,
        f"the reply equals that of {expected['by']}": npu.text == expected["reply"],
        f"{npu.npu_share:.1%} of the MACs are on the NPU": npu.npu_share >= LEAST_NPU_SHARE,
        "every kernel ran in 8 KiB and 32 KiB": memories == {(ITCM_BYTES, DTCM_BYTES)},
        f"a token takes {each / on_bus:.2f} times that": each <= MOST_OVER_BUS * on_bus,
        f"{mean:.2f} s of CPU time a token, the prompt included": mean < MOST_SECONDS,
    }
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    try:
        main()
    except ChatError as error:
        sys.exit(f"chat: error: {error}")
