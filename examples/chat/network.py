"""One transformer layer and the output head, in JAX. Weights keep their type, and all else is f32."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from examples.chat.checkpoint import Config


class Positions(NamedTuple):
    """Where a block of tokens is. As arguments, these let one compiled layer serve every layer and step."""

    #: Its place among the recent tokens.
    start: Array
    #: [tokens, head width]. The first half of the sines is negated.
    cosines: Array
    sines: Array
    #: [tokens, settled and recent tokens]: 0 where a token may look, and very negative elsewhere.
    bias: Array


class Cache(NamedTuple):
    #: [KV heads, head width, tokens]. The NPU reads a product's right operand along its columns.
    keys: Array
    #: [KV heads, tokens, head width]
    values: Array


def joined(_: Config, cache: Cache, part: Cache, start: Array) -> Cache:
    """A copy of all of `cache`, with `part` at `start`."""
    return Cache(
        jax.lax.dynamic_update_slice(cache.keys, part.keys, (0, 0, start)),
        jax.lax.dynamic_update_slice(cache.values, part.values, (0, start, 0)),
    )


def layer(
    config: Config, weights: dict[str, Array], x: Array, at: Positions, settled: Cache, recent: Cache
) -> tuple[Array, Cache]:
    """Takes [tokens, width] through one layer. Only the short cache of `recent` tokens is written."""

    def norm(name: str, x: Array) -> Array:
        return _norm(config, x, weights[name]) if name in weights else x

    def project(name: str, x: Array) -> Array:
        with jax.named_scope(name):
            return x @ weights[name].astype(jnp.float32)

    def heads(x: Array) -> Array:
        return x.reshape(len(x), -1, config.head_width)

    normed = norm("before_attention", x)
    queries = _rotate(norm("query_norm", heads(project("query", normed))), at)
    keys = _rotate(norm("key_norm", heads(project("key", normed))), at)
    values = heads(project("value", normed))
    recent = joined(config, recent, Cache(keys.transpose(1, 2, 0), values.transpose(1, 0, 2)), at.start)
    x += norm("after_attention", project("output", _attend(config, queries, [settled, recent], at)))

    normed = norm("before_mlp", x)
    gate = project("gate", normed)
    gate = jax.nn.gelu(gate, approximate=True) if config.gemma else jax.nn.silu(gate)
    return x + norm("after_mlp", project("down", gate * project("up", normed))), recent


def head(config: Config, scale: Array, columns: Array, x: Array) -> Array:
    """The logits of [1, width], for the part of the vocabulary in `columns`."""
    return _norm(config, x, scale) @ columns.astype(jnp.float32)


def _norm(config: Config, x: Array, scale: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + config.epsilon) * scale


def _rotate(x: Array, at: Positions) -> Array:
    swapped = jnp.roll(x, x.shape[-1] // 2, axis=-1)
    return x * at.cosines[:, None] + swapped * at.sines[:, None]


def _attend(config: Config, queries: Array, caches: list[Cache], at: Positions) -> Array:
    """The query heads that share a KV head become rows of one product."""
    tokens, context = at.bias.shape
    rows = queries.transpose(1, 0, 2).reshape(config.kv_heads, -1, config.head_width)
    scores = jnp.concatenate([rows @ it.keys for it in caches], axis=-1).reshape(
        config.heads, tokens, context
    )
    shares = jax.nn.softmax(scores * config.score_scale + at.bias)
    old, new = jnp.split(shares.reshape(config.kv_heads, -1, context), [caches[0].keys.shape[-1]], axis=-1)
    mixed = old @ caches[0].values + new @ caches[1].values
    return mixed.reshape(config.heads, tokens, -1).transpose(1, 0, 2).reshape(tokens, -1)
