"""A language model with resident weights and a KV cache. It runs one compiled layer over and over."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from examples.chat import network
from examples.chat.checkpoint import Attention, Config, Weights

#: A prompt goes through in blocks of this many tokens, which share each pass over the weights.
BLOCK = 16
#: Fewer tokens than this are quicker one at a time than padded to a block.
_LEAST_IN_BLOCK = 6
#: Placement keeps a dispatch that moves over 16 MiB on the host, so the head is cut into parts.
_HEAD_PART_BYTES = 12 << 20
_HIDDEN = -1e9


class Model:
    """With no `device`, arrays stay uncommitted, and the plugin splits each program between its devices."""

    def __init__(self, folder: Path, context: int, device: Any = None) -> None:
        self.config = config = Config.read(folder)
        self.context = context
        #: The sums of `cost_analysis()` over everything that has run.
        self.costs: Counter[str] = Counter()
        self._put: Callable[[Any], Any] = partial(jax.device_put, device=device)
        self._programs: dict[object, tuple[Any, dict[str, float]]] = {}
        self._cached: list[int] = []

        weights, table = Weights(folder), (config.vocabulary, config.width)
        self._embeddings = weights.get("model.embed_tokens.weight", *table)
        self._layers = [self._put(_layer_weights(config, weights, n)) for n in range(len(config.layers))]
        self._final_scale = self._put(_scale(config, weights.get("model.norm.weight", config.width)))
        rows = self._embeddings if config.tied else weights.get("lm_head.weight", *table)
        step = 1 << ((_HEAD_PART_BYTES // rows[0].nbytes).bit_length() - 1)
        self._head = [self._put(_columns(rows[n : n + step])) for n in range(0, len(rows), step)]
        #: The tokens before this one are settled, and up to a block of later ones are recent.
        self._first_recent = 0
        self._settled, self._recent = (
            [self._empty_cache(it)] * len(config.layers) for it in (context, BLOCK)
        )

    def _empty_cache(self, tokens: int) -> network.Cache:
        values = np.zeros((self.config.kv_heads, tokens, self.config.head_width), np.float32)
        return network.Cache(*self._put([values.transpose(0, 2, 1), values]))

    @property
    def weight_bytes(self) -> int:
        """What each token reads of the weights."""
        return sum(it.nbytes for it in jax.tree.leaves([self._layers, self._final_scale, self._head]))

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """The scores of what follows `tokens`. Only those that differ from the last call's are run."""
        if not 0 < len(tokens) <= self.context:
            raise ValueError(f"the model takes 1 to {self.context} tokens, not {len(tokens)}")
        known = min(len(self._cached), len(tokens) - 1)
        start = next((n for n in range(known) if self._cached[n] != tokens[n]), known)
        del self._cached[start:]
        while start < len(tokens):
            as_block = len(tokens) - start >= _LEAST_IN_BLOCK and start + BLOCK <= self.context
            size = BLOCK if as_block else 1
            block = list(tokens[start : start + size])
            # What the padding writes into the cache is hidden until real tokens replace it.
            last = self._through_layers(block + [0] * (size - len(block)), start)[len(block) - 1]
            self._cached += block
            start += len(block)
        x = self._put(last[None])
        parts = [self._run(network.head, part.shape, self._final_scale, part, x) for part in self._head]
        return np.concatenate([np.asarray(part)[0] for part in parts])

    def _through_layers(self, tokens: list[int], start: int) -> NDArray[np.float32]:
        config = self.config
        embedded = self._embeddings[tokens].astype(np.float32)
        x = self._put(embedded * config.width**0.5 if config.gemma else embedded)
        if start + len(tokens) > self._first_recent + BLOCK:
            self._settle()
            self._first_recent = start
        self._first_recent = min(self._first_recent, start)
        positions = {kind: self._positions(kind, start, len(tokens)) for kind in set(config.layers)}
        for n, kind in enumerate(config.layers):
            arguments = self._layers[n], x, positions[kind], self._settled[n], self._recent[n]
            x, self._recent[n] = self._run(network.layer, len(tokens), *arguments)
        return np.asarray(x)

    def _settle(self) -> None:
        """JAX's arrays do not change, so this copies each whole cache."""
        start, pairs = self._put(np.int32(self._first_recent)), zip(self._settled, self._recent, strict=True)
        self._settled = [self._run(network.joined, None, *pair, start) for pair in pairs]

    def _positions(self, kind: Attention, start: int, count: int) -> Any:
        places, width = np.arange(start, start + count)[:, None], self.config.head_width
        angles = places * kind.rope_base ** (-np.arange(0, width, 2) / width)
        cosines, sines = np.cos(angles), np.sin(angles)
        settled = np.arange(self.context)
        held = [
            np.where(settled < self._first_recent, settled, self.context),
            self._first_recent + np.arange(BLOCK),
        ]
        age = places - np.concatenate(held)
        bias = np.where((age >= 0) & (age < (kind.window or self.context)), 0, _HIDDEN)
        tables = np.hstack([cosines, cosines]), np.hstack([-sines, sines]), bias
        return network.Positions(
            *self._put([np.int32(start - self._first_recent), *(it.astype(np.float32) for it in tables)])
        )

    def _run(self, function: Callable[..., Any], variant: object, *arguments: Any) -> Any:
        """Compiles each function once for each variant of its shapes, and counts what it costs."""
        if (function, variant) not in self._programs:
            compiled = jax.jit(function, static_argnums=0).lower(self.config, *arguments).compile()
            self._programs[function, variant] = compiled, compiled.cost_analysis() or {}
        compiled, costs = self._programs[function, variant]
        self.costs.update(costs)
        return compiled(*arguments)


def _layer_weights(config: Config, weights: Weights, layer: int) -> dict[str, NDArray[Any]]:
    width, hidden = config.width, config.hidden
    queries, keys = config.heads * config.head_width, config.kv_heads * config.head_width
    matrices = {
        "query": ("self_attn.q_proj", queries, width),
        "key": ("self_attn.k_proj", keys, width),
        "value": ("self_attn.v_proj", keys, width),
        "output": ("self_attn.o_proj", width, queries),
        "gate": ("mlp.gate_proj", hidden, width),
        "up": ("mlp.up_proj", hidden, width),
        "down": ("mlp.down_proj", width, hidden),
    }
    norms = {
        "before_attention": ("input_layernorm", width),
        "before_mlp": ("post_attention_layernorm", width),
    }
    if config.gemma:
        norms |= {
            "query_norm": ("self_attn.q_norm", config.head_width),
            "key_norm": ("self_attn.k_norm", config.head_width),
            "after_attention": ("post_attention_layernorm", width),
            "before_mlp": ("pre_feedforward_layernorm", width),
            "after_mlp": ("post_feedforward_layernorm", width),
        }

    def stored(name: str, *shape: int) -> NDArray[Any]:
        return weights.get(f"model.layers.{layer}.{name}.weight", *shape)

    scales = {name: _scale(config, stored(*place)) for name, place in norms.items()}
    return scales | {name: _columns(stored(*place)) for name, place in matrices.items()}


def _scale(config: Config, stored: NDArray[Any]) -> NDArray[np.float32]:
    """Gemma stores a norm's scale less one."""
    return stored.astype(np.float32) + np.float32(config.gemma)


def _columns(rows: NDArray[Any]) -> NDArray[Any]:
    """[inputs, outputs], so that the NPU's vector loads run along the outputs."""
    return np.ascontiguousarray(rows.T)
