"""JAX: one jitted function per call, with the weights, the Adam moments and any state donated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from dynamic import timing
from dynamic.problems import Problem, Weights
from dynamic.workloads import (
    BLOCK, CONTEXT, DILATIONS, EXPERTS, HEADS, MAX_STEPS, NORM_EPSILON, STEP_SCALE, TABLE_ROWS,
    Workload,
)
from harness import Step
from peer_jax import ADAM, Layer, adam, loss_of, set_threads

Model = Callable[..., Any]  # Weights, inputs, state if any -> output, and new state if any.
Expert = tuple[Layer, Layer]

CAPACITIES = (256, 192, 128, 96, 64, 32, 16, 4)
RING = 2048  # Rows kept for each convolution: a power of two that holds any history and a block.

WIDE = {"xla_cpu_prefer_vector_width": 512}  # No effect without AVX-512.
NO_LIBRARY = {"xla_cpu_experimental_ynn_fusion_type": ""}  # One kernel cannot call YNNPACK.


def dense(h: Array, layer: Layer) -> Array:
    return h @ layer[0] + layer[1]


def norm(h: Array, layer: Layer) -> Array:
    h = h - h.mean(-1, keepdims=True)
    return h * lax.rsqrt((h * h).mean(-1, keepdims=True) + NORM_EPSILON) * layer[0] + layer[1]


def gelu(z: Array) -> Array:
    return z * (1 + lax.erf(z * 0.5**0.5)) / 2


def add(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def advance(block: Expert, h: Array, going: Array) -> Array:
    change = dense(jax.nn.relu(dense(h, block[0])), block[1])
    return jnp.where(going[:, None], h + STEP_SCALE * change, h)


def compact_forward(sizes: tuple[int, ...], block: Expert, h: Array, n: Array) -> tuple[Array, Any]:
    """Runs a masked loop at each size, until the unfinished rows fit the next size."""
    t, tape, stages = 0, lax.empty((MAX_STEPS, *h.shape), h.dtype), []
    for size, smaller in zip(sizes, (*sizes[1:], 0)):
        rows = jnp.argsort(n <= t)[:size]
        limits, start = n[rows], t

        def body(carry: Any) -> Any:
            t, part, tape = carry
            return t + 1, advance(block, part, limits > t), tape.at[t, :size].set(part)

        t, part, tape = lax.while_loop(
            lambda carry: (limits > carry[0]).sum() > smaller, body, (t, h[rows], tape)
        )
        h = h.at[rows].set(part, unique_indices=True)
        stages.append((rows, limits, start, t))
    return h, (block, tape, stages)  # XLA drops the tape unless there is a backward pass.


def compact_backward(_: tuple[int, ...], saved: Any, grad: Array) -> tuple[Expert, Array, None]:
    block, tape, stages = saved
    total = jax.tree.map(jnp.zeros_like, block)
    for rows, limits, start, stop in reversed(stages):

        def body(back: Array, carry: Any) -> Any:
            t = stop - 1 - back
            _, pull = jax.vjp(partial(advance, going=limits > t), block, tape[t, :len(rows)])
            block_grad, part = pull(carry[1])
            return add(carry[0], block_grad), part

        total, part = lax.fori_loop(0, stop - start, body, (total, grad[rows]))
        grad = grad.at[rows].set(part, unique_indices=True)
    return total, grad, None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def compact(sizes: tuple[int, ...], block: Expert, h: Array, n: Array) -> Array:
    return compact_forward(sizes, block, h, n)[0]


compact.defvjp(compact_forward, compact_backward)


def halting(sizes: tuple[int, ...], w: Weights, x: Array, n: Array) -> Array:
    h = jax.nn.relu(dense(x, w["trunk"]))
    return dense(compact(sizes, (w["up"], w["down"]), h, n), w["head"])


def cell_steps(unroll: int, recurrent: Array, layer: Layer, projected: Array) -> Layer:
    """The last state, and the state before each step."""

    def body(h: Array, p: Array) -> Layer:
        gate, candidate = jnp.split(norm(p + h @ recurrent, layer), 2, axis=1)
        gate = jax.nn.sigmoid(gate)
        return gate * h + (1 - gate) * jnp.tanh(candidate), h

    return lax.scan(body, jnp.zeros((projected.shape[1], 128)), projected, unroll=unroll)


def deferred_forward(recurrent: Array, layer: Layer, projected: Array) -> tuple[Layer, Any]:
    outputs, pull = jax.vjp(partial(cell_steps, 1, recurrent), layer, projected)
    return outputs, (pull, outputs[1])


def deferred_backward(saved: Any, grads: Layer) -> tuple[Array, Layer, Array]:
    pull, states = saved
    layer_grad, grad = pull(grads)
    return states.reshape(-1, 128).T @ grad.reshape(-1, 256), layer_grad, grad


# `cell_steps` with the recurrent kernel's gradient as one product after the loop.
deferred = jax.custom_vjp(lambda recurrent, layer, p: cell_steps(1, recurrent, layer, p))
deferred.defvjp(deferred_forward, deferred_backward)


def cell(steps: Model, w: Weights, x: Array) -> Array:
    kernel, bias = w["cell"]
    projected = dense(x.swapaxes(0, 1).reshape(-1, 32), (kernel[:32], bias))
    return dense(steps(kernel[32:], w["norm"], projected.reshape(-1, len(x), 256))[0], w["head"])


def by_sorting(ids: Array, scratch: Array) -> Layer:
    return jnp.unique(ids, return_inverse=True, size=len(ids))[1], scratch


def by_marking(ids: Array, scratch: Array) -> Layer:
    scratch = scratch.at[ids].set(jnp.arange(len(ids)))
    return scratch[ids], scratch


def sparse_trainer(group: Callable[[Array, Array], Layer], problem: Problem) -> Step:
    """`group` gives equal ids equal numbers, so that they all write back the same row."""
    w, batches, labels = jax.tree.map(jnp.array, (problem.weights, problem.calls, problem.labels))
    table = jnp.pad(w.pop("table")[:, None], ((0, 0), (0, 2), (0, 0)))  # A row, then its moments.

    def objective(w: Weights, rows: Array) -> Array:
        h = jax.nn.relu(dense(rows.reshape(len(labels), -1), w["hidden"]))
        return loss_of(dense(h, w["head"]), labels)

    @partial(jax.jit, donate_argnums=(0, 1, 2), compiler_options=WIDE)
    def update(small: Any, table: Array, scratch: Array, ids: Array) -> tuple[Any, ...]:
        ids = ids.ravel()
        groups, scratch = group(ids, scratch)
        rows, first, second = jnp.unstack(table[ids], axis=1)
        loss, (grads, grad) = jax.value_and_grad(objective, (0, 1))(small[0], rows)
        grad = jnp.zeros_like(grad).at[groups].add(grad)[groups]
        moments, *rest = small[1]
        rows, (moments, *_) = adam((rows, (moments._replace(mu=first, nu=second), *rest)), grad)
        table = table.at[ids].set(jnp.stack([rows, moments.mu, moments.nu], axis=1))
        return loss, adam(small, grads), table, scratch

    state = [(w, ADAM.init(w)), table, jnp.zeros(TABLE_ROWS, jnp.int32)]

    def step(i: int) -> Array:
        loss, *state[:] = update(*state, *batches[i])
        return loss.block_until_ready()

    return step


def tiles_forward(experts: list[Expert], tiles: Array, bounds: Array) -> tuple[Array, Any]:
    carry = jnp.zeros_like(tiles), lax.empty((*tiles.shape[:2], 512), tiles.dtype)
    for e, (up, down) in enumerate(experts):

        def body(i: Array, carry: Layer) -> Layer:
            z = dense(tiles[i], up)
            return carry[0].at[i].set(dense(gelu(z), down)), carry[1].at[i].set(z)

        carry = lax.fori_loop(bounds[e], bounds[e + 1], body, carry)
    return carry[0], (experts, tiles, bounds, carry[1])


def tiles_backward(saved: Any, grad: Array) -> tuple[list[Expert], Array, None]:
    experts, tiles, bounds, inner = saved
    totals = []
    for e, (up, down) in enumerate(experts):

        def body(i: Array, carry: Any) -> Any:
            total, grad = carry
            down_grad, dz = jax.vjp(lambda w, z: dense(gelu(z), w), down, inner[i])[1](grad[i])
            tile_grad, up_grad = jax.vjp(dense, tiles[i], up)[1](dz)
            return add(total, (up_grad, down_grad)), grad.at[i].set(tile_grad)

        zeros = jax.tree.map(jnp.zeros_like, (up, down))
        total, grad = lax.fori_loop(bounds[e], bounds[e + 1], body, (zeros, grad))
        totals.append(total)
    return totals, grad, None


run_tiles = jax.custom_vjp(lambda experts, tiles, bounds: tiles_forward(experts, tiles, bounds)[0])
run_tiles.defvjp(tiles_forward, tiles_backward)


def tiled(size: int, experts: list[Expert], u: Array, choice: Array) -> Array:
    """Pads each expert's tokens to whole tiles and loops over just those. Drops nothing."""
    seen = jax.nn.one_hot(choice, EXPERTS, dtype=jnp.int32).cumsum(0)
    bounds = jnp.cumulative_sum(-(-seen[-1] // size), include_initial=True)
    slots = bounds[choice] * size + seen[jnp.arange(len(u)), choice] - 1
    rows = jnp.zeros((len(u) + EXPERTS * size, 256)).at[slots].set(u, unique_indices=True)
    rows = run_tiles(experts, rows.reshape(-1, size, 256), bounds).reshape(rows.shape)
    return rows.at[slots].get(unique_indices=True)


def mixture(experts: Model, block: Weights, h: Array) -> Array:
    u = norm(h, block["norm2"])
    gates = jax.nn.softmax(dense(u, block["gate"]))
    return h + gates.max(1, keepdims=True) * experts(block["experts"], u, gates.argmax(1))


def lm(experts: Model, w: Weights, tokens: Array) -> Array:
    batch, length = tokens.shape
    h = (w["tokens"][tokens] + w["positions"][:length]).reshape(batch * length, -1)
    for block in w["blocks"]:
        qkv = dense(norm(h, block["norm1"]), block["qkv"]).reshape(batch, length, 3, HEADS, -1)
        q, k, v = jnp.unstack(qkv.transpose(2, 0, 3, 1, 4))
        scores = jnp.where(jnp.tri(length, dtype=bool), q @ k.mT / 8, -jnp.inf)
        mixed = (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(h.shape)
        h = mixture(experts, block, h + dense(mixed, block["out"]))
    return dense(norm(h, w["norm"]), w["head"])


def switched(experts: list[Expert], u: Array, choice: Array) -> Array:
    def expert(up: Layer, down: Layer, u: Array) -> Array:
        return dense(gelu(dense(u, up)), down)

    return lax.switch(choice[0], [partial(expert, *layers) for layers in experts], u)


def decode(w: Weights, token: Array, position: Array, caches: list[Array]) -> tuple[Array, Any]:
    h, kept = w["tokens"][token] + w["positions"][position], []
    for block, keys, values in zip(w["blocks"], caches[::2], caches[1::2]):
        q, k, v = dense(norm(h, block["norm1"]), block["qkv"]).reshape(3, HEADS, -1)
        keys = lax.dynamic_update_slice_in_dim(keys, k[:, None], position[0], 1)
        values = lax.dynamic_update_slice_in_dim(values, v[:, None], position[0], 1)
        kept += [keys, values]
        scores = jnp.einsum("htd,hd->ht", keys, q) / 8
        chances = jax.nn.softmax(jnp.where(jnp.arange(CONTEXT) <= position, scores, -jnp.inf))
        mixed = jnp.einsum("ht,htd->hd", chances, values).reshape(h.shape)
        h = mixture(switched, block, h + dense(mixed, block["out"]))
    return dense(norm(h, w["norm"]), w["head"]), kept


def stream_lstm(w: Weights, x: Array, state: list[Array]) -> tuple[Array, Any]:
    """One tanh serves all four gates, since sigmoid(z) = (tanh(z / 2) + 1) / 2."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), 32)
    kernel, bias = (array * scale for array in w["lstm"])

    def body(state: list[Array], p: Array) -> tuple[list[Array], Array]:
        i, f, g, o = jnp.split(jnp.tanh(p + state[0] @ kernel[1:]) * scale + (1 - scale), 4)
        c = f * state[1] + i * g
        h = o * jnp.tanh(c)
        return [h, c], h

    state, outputs = lax.scan(body, state, x * kernel[:1] + bias)
    return dense(outputs, w["head"]), state


def stream_conv(w: Weights, x: Array, histories: list[Array]) -> tuple[Array, Any]:
    h, kept = dense(x, w["trunk"]), []
    for d, history, (dilated, mix) in zip(DILATIONS, histories, w["blocks"]):
        past = jnp.vstack([history, h])
        kept.append(past[BLOCK:])
        taps = jnp.hstack([past[:BLOCK], past[d:d + BLOCK], h])
        h = h + dense(jnp.tanh(dense(taps, dilated)), mix)
    return dense(h, w["head"]), kept


def stream_ring(w: Weights, x: Array, state: list[Array]) -> tuple[Array, Any]:
    """Scans the layers, whose ring buffers lie end to end and are written in place."""
    rings, now = state

    def body(carry: Layer, layer: Any) -> tuple[Layer, None]:
        (h, rings), (base, lags, (dilated, mix)) = carry, layer
        rings = lax.dynamic_update_slice_in_dim(rings, h, base + now, 0)
        rows = base + ((now + jnp.arange(BLOCK)[:, None] - lags) & (RING - 1))
        taps = rings.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return (h + dense(jnp.tanh(dense(taps.reshape(BLOCK, -1), dilated)), mix), rings), None

    blocks = jax.tree.map(lambda *parts: np.stack(parts), *w["blocks"])
    layers = RING * np.arange(len(DILATIONS)), np.outer(DILATIONS, [2, 1, 0]), blocks
    (h, rings), _ = lax.scan(body, (dense(x, w["trunk"]), rings), layers)
    return dense(h, w["head"]), [rings, (now + BLOCK) % RING]


def as_one_kernel(model: Model, *inputs: Any) -> Any:
    """Has XLA compile the model as one function instead of scheduling each of its operations."""
    (first, *rest), tree = jax.tree.flatten(jax.jit(model)(*inputs))
    first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(tree, [first, *rest])


def predictor(
    model: Model, problem: Problem, constants: bool = True, one_kernel: bool = False
) -> Step:
    """`constants` compiles the weights into the function."""
    state = [array.squeeze() for array in problem.state]  # XLA copies caches with a batch axis.
    w, calls, state = jax.tree.map(jnp.array, (problem.weights, problem.calls, state))
    if constants:
        model = partial(model, w)
    else:
        calls = [[w, *call] for call in calls]
    forward = jax.jit(
        partial(as_one_kernel, model) if one_kernel else model,
        donate_argnums=len(calls[0]) if state else (),
        compiler_options=WIDE | NO_LIBRARY if one_kernel else WIDE,
    )
    if not state:
        return lambda i: forward(*calls[i]).block_until_ready()

    def step(i: int) -> Array:
        nonlocal state
        output, state = forward(*calls[i], state)
        return output.block_until_ready()

    return step


def ring_predictor(problem: Problem, one_kernel: bool = False) -> Step:
    state = [np.zeros((len(DILATIONS) * RING, 16), np.float32), np.zeros((), np.int32)]
    return predictor(stream_ring, replace(problem, state=state), one_kernel=one_kernel)


def trainer(model: Model, problem: Problem) -> Step:
    w, calls, labels = jax.tree.map(jnp.array, (problem.weights, problem.calls, problem.labels))

    @partial(jax.jit, donate_argnums=0, compiler_options=WIDE)
    def update(state: Any, labels: Array, *inputs: Array) -> tuple[Any, Array]:
        loss, grads = jax.value_and_grad(lambda w: loss_of(model(w, *inputs), labels))(state[0])
        return adam(state, grads), loss

    state = w, ADAM.init(w)

    def step(i: int) -> Array:
        nonlocal state
        state, loss = update(state, labels, *calls[i])
        return loss.block_until_ready()

    return step


def variants(workload: Workload) -> dict[str, Callable[[Problem], Step]]:
    jitted: Callable[..., Any] = partial(partial, trainer if workload.train else predictor)
    scan = partial(cell, partial(cell_steps, 1))
    match workload.kind:
        case "halting":
            return {
                "masked": jitted(partial(halting, CAPACITIES[:1])),
                "compact": jitted(partial(halting, CAPACITIES)),
            }
        case "cell" if workload.train:
            return {"scan": jitted(scan), "scan_deferred": jitted(partial(cell, deferred))}
        case "cell":
            return {"scan": jitted(scan), "scan_one_kernel": jitted(scan, one_kernel=True)}
        case "embedding":
            return {
                "scatter_sorted": partial(sparse_trainer, by_sorting),
                "scatter_marked": partial(sparse_trainer, by_marking),
            }
        case "lm":
            return {f"tiles_{n}": jitted(partial(lm, partial(tiled, n))) for n in (64, 128)}
        case "decode":
            return {"switch": jitted(decode, constants=False), "switch_const": jitted(decode)}
        case "stream_lstm":
            return {
                "scan": jitted(stream_lstm),
                "scan_one_kernel": jitted(stream_lstm, one_kernel=True),
            }
        case "stream_conv":
            return {
                "shift": jitted(stream_conv),
                "ring": ring_predictor,
                "ring_one_kernel": partial(ring_predictor, one_kernel=True),
            }
    return {}


if __name__ == "__main__":
    timing.main("jax", set_threads, variants, timing.time_step)
