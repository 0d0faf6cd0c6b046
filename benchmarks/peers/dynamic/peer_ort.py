"""ONNX Runtime, prediction only: graphs written by hand and timed by ort_runner.cpp."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

import peer_ort
from dynamic import timing
from dynamic.problems import Problem
from dynamic.workloads import (
    BLOCK, CONTEXT, DILATIONS, HEADS, MAX_STEPS, NORM_EPSILON, POOL, STEP_SCALE, Workload,
)
from harness import Array, Layer
from launch import ort_runner

BOOL, FLOAT, INT32, INT64 = (getattr(TensorProto, t) for t in ("BOOL", "FLOAT", "INT32", "INT64"))


class Graph(peer_ort.Graph):
    def __init__(self, prepack: bool = True) -> None:
        super().__init__()
        self.prepack = prepack
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.feeds: dict[str, Array] = {}

    def input(self, kind: int, *shape: int | None) -> str:
        self.inputs.append(helper.make_tensor_value_info(next(self.names), kind, shape))
        return self.inputs[-1].name

    def output(self, name: str, kind: int, *shape: int | None) -> None:
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def feed(self, values: Array) -> str:
        """An input that takes each of `values` in turn."""
        name = self.input(helper.np_dtype_to_tensor_dtype(values.dtype), *values.shape[1:])
        self.feeds[name] = values
        return name

    def carry(self, value: str, state: str, in_place: bool = False) -> None:
        """Makes `value` the next call's `state`, under the name that the runner looks for."""
        name = ("inplace_" if in_place else "next_") + state
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == value else old for old in names]
        self.output(name, FLOAT, *self.feeds[state].shape[1:])

    def norm(self, h: str, layer: Layer | list[str]) -> str:
        return self.op("LayerNormalization", h, *layer, epsilon=NORM_EPSILON)

    def proto(self) -> onnx.GraphProto:
        parts = self.inputs, self.outputs, self.initializers
        return helper.make_graph(self.nodes, next(self.names), *parts)


Body = Callable[[Graph, Problem], str]  # Adds the whole model and returns its output.


def halting_change(g: Graph, problem: Problem, h: str) -> str:
    scaled = (STEP_SCALE * array for array in problem.weights["down"])
    return g.op("Gemm", g.hidden(h, [problem.weights["up"]]), *scaled)


def halting_masked(g: Graph, problem: Problem) -> str:
    w, rows = problem.weights, problem.workload.batch
    x, n = g.feed(problem.inputs["x"]), g.feed(problem.inputs["n"].astype(np.int64)[..., None])
    b = Graph()
    t, _ = b.input(INT64), b.input(BOOL)
    h, mask = b.input(FLOAT, rows, 128), b.input(FLOAT, rows, 1)
    going = b.op("Cast", b.op("Greater", n, b.op("Add", t, 1)), to=FLOAT)
    b.output(b.op("Cast", b.op("ReduceMax", going, keepdims=0), to=BOOL), BOOL)
    b.output(b.op("Add", h, b.op("Mul", halting_change(b, problem, h), mask)), FLOAT, rows, 128)
    b.output(going, FLOAT, rows, 1)
    start = g.hidden(x, [w["trunk"]]), np.ones((rows, 1), np.float32)
    return g.op("Gemm", g.multi("Loop", 2, MAX_STEPS, True, *start, body=b.proto())[0], *w["head"])


def halting_compact(g: Graph, problem: Problem) -> str:
    """Every step writes its rows' logits, which costs less than picking out the finished rows."""
    w, count = problem.weights, problem.workload.batch
    x, n = g.feed(problem.inputs["x"]), g.feed(problem.inputs["n"].astype(np.int64))
    b = Graph()
    t, _ = b.input(INT64), b.input(BOOL)
    carried = (FLOAT, count, 10), (FLOAT, None, 128), (INT64, None), (INT64, None, 1)
    logits, h, limits, rows = (b.input(*kind) for kind in carried)
    h = b.op("Add", h, halting_change(b, problem, h))
    logits = b.op("ScatterND", logits, rows, b.op("Gemm", h, *w["head"]))
    keep = b.op("Squeeze", b.op("NonZero", b.op("Greater", limits, b.op("Add", t, 1))), [0])
    b.output(b.op("Cast", b.op("Size", keep), to=BOOL), BOOL)
    for name, kind in zip([logits, *(b.op("Gather", v, keep) for v in (h, limits, rows))], carried):
        b.output(name, *kind)
    blank, numbers = np.zeros((count, 10), np.float32), np.arange(count)[:, None]
    start = blank, g.hidden(x, [w["trunk"]]), n, numbers
    return g.multi("Loop", 4, MAX_STEPS, True, *start, body=b.proto())[0]


def cell(unroll: bool, g: Graph, problem: Problem) -> str:
    w, x = problem.weights, g.feed(problem.inputs["x"][:, 0])
    projected = g.op("Gemm", x, w["cell"][0][:32], w["cell"][1])
    h = g.name_of(np.zeros((1, 128), np.float32))
    b = g if unroll else Graph()
    recurrent, *layer = map(b.name_of, (w["cell"][0][32:], *w["norm"]))

    def step(h: str, p: str) -> str:
        z = b.norm(b.op("Gemm", h, recurrent, p), layer)
        gate, candidate = b.multi("Split", 2, z, axis=1, num_outputs=2)
        gate, candidate = b.op("Sigmoid", gate), b.op("Tanh", candidate)
        return b.op("Add", candidate, b.op("Mul", gate, b.op("Sub", h, candidate)))

    if unroll:
        for p in g.multi("Split", 100, projected, num_outputs=100):
            h = step(h, p)
    else:
        b.output(step(b.input(FLOAT, 1, 128), b.input(FLOAT, 256)), FLOAT, 1, 128)
        h = g.op("Scan", h, projected, body=b.proto(), num_scan_inputs=1)
    return g.op("Gemm", h, *w["head"])


def if_tree(g: Graph, experts: list[tuple[Layer, Layer]], first: int, u: str, choice: str) -> str:
    if len(experts) == 1:
        return g.op("Gemm", g.op("Gelu", g.op("Gemm", u, *experts[0][0])), *experts[0][1])
    half, low, high = len(experts) // 2, Graph(), Graph()
    low.output(if_tree(low, experts[:half], first, u, choice), FLOAT, 1, 256)
    high.output(if_tree(high, experts[half:], first + half, u, choice), FLOAT, 1, 256)
    is_low = g.op("Less", choice, first + half)
    return g.op("If", is_low, then_branch=low.proto(), else_branch=high.proto())


def fused_attention(g: Graph, qkv: str, position: str, caches: list[str]) -> list[str]:
    """ONNX Runtime's own operator, which reads only the part of the cache that is filled."""
    inputs = g.op("Reshape", qkv, [1, 1, -1]), "", "", *caches, position, np.int32(CONTEXT)
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS}
    return g.multi("GroupQueryAttention", 3, *inputs, domain="com.microsoft", **heads)


def masked_attention(g: Graph, qkv: str, position: str, caches: list[str]) -> list[str]:
    q, *new = g.multi("Split", 3, g.op("Reshape", qkv, [3, HEADS, 1, -1]), num_outputs=3)
    places = np.array([[[[[0, head, p]] for head in range(HEADS)]] for p in range(CONTEXT)])
    place = g.op("Gather", places, g.op("Squeeze", position))
    keys, values = (g.op("ScatterND", cache, place, row) for cache, row in zip(caches, new))
    masks = np.where(np.tri(CONTEXT), np.float32(0), np.float32(-1e30))
    scores = g.op("FusedMatMul", q, keys, domain="com.microsoft", transB=1, alpha=1 / 8)
    chances = g.op("Softmax", g.op("Add", scores, g.op("Gather", masks, position)))
    return [g.op("MatMul", chances, values), keys, values]


def decode(attention: Callable[..., list[str]], g: Graph, problem: Problem) -> str:
    w, (token, position) = problem.weights, map(g.feed, problem.inputs.values())
    h = g.op("Add", g.op("Gather", w["tokens"], token), g.op("Gather", w["positions"], position))
    for k, block in enumerate(w["blocks"]):
        caches = [g.feed(cache[None]) for cache in problem.state[2 * k:2 * k + 2]]
        qkv = g.op("Gemm", g.norm(h, block["norm1"]), *block["qkv"])
        mixed, *updated = attention(g, qkv, position, caches)
        for value, cache in zip(updated, caches):
            g.carry(value, cache, in_place=True)
        h = g.op("Add", h, g.op("Gemm", g.op("Reshape", mixed, [1, 256]), *block["out"]))
        u = g.norm(h, block["norm2"])
        gate, choice = g.multi("TopK", 2, g.op("Softmax", g.op("Gemm", u, *block["gate"])), [1])
        h = g.op("Add", h, g.op("Mul", gate, if_tree(g, block["experts"], 0, u, choice)))
    return g.op("Gemm", g.norm(h, w["norm"]), *w["head"])


def stream_lstm(g: Graph, problem: Problem) -> str:
    def iofg(array: Array) -> Array:
        gates = np.split(array, 4, axis=-1)
        return np.concatenate([gates[k] for k in (0, 3, 1, 2)], axis=-1)[None]

    kernel, bias = map(iofg, problem.weights["lstm"])
    x = g.feed(problem.inputs["x"][..., None])
    state = [g.feed(array.reshape(1, 1, 1, -1)) for array in problem.state]
    weights = *np.split(kernel.swapaxes(1, 2), [1], axis=2), np.hstack([bias, np.zeros_like(bias)])
    outputs, *updated = g.multi("LSTM", 3, x, *weights, "", *state, hidden_size=32)
    for value, name in zip(updated, state):
        g.carry(value, name)
    return g.op("Gemm", g.op("Reshape", outputs, [BLOCK, 32]), *problem.weights["head"])


def stream_conv(g: Graph, problem: Problem) -> str:
    """Conv nodes, channels first. Each history is joined to the block and cut again."""

    def conv(h: str, layer: Layer, taps: int = 1, dilation: int = 1) -> str:
        kernel = layer[0].reshape(taps, -1, len(layer[1])).T
        return g.op("Conv", h, kernel, layer[1], dilations=[dilation])

    w = problem.weights
    h = conv(g.feed(problem.inputs["x"].reshape(POOL, 1, 1, BLOCK)), w["trunk"])
    for d, initial, (dilated, mix) in zip(DILATIONS, problem.state, w["blocks"]):
        history = g.feed(initial.T[None, None])
        past = g.op("Concat", history, h, axis=2)
        h = g.op("Add", h, conv(g.op("Tanh", conv(past, dilated, 3, d)), mix))
        g.carry(g.op("Slice", past, [BLOCK], [BLOCK + 2 * d], [2]), history)
    return g.op("Reshape", conv(h, w["head"]), [BLOCK, 1])


def stream_ring(g: Graph, problem: Problem) -> str:
    """Matrix products over ring buffers written in place. The caller supplies the indices."""
    w, times = problem.weights, np.arange(POOL * BLOCK).reshape(POOL, BLOCK, 1)
    h = g.op("Gemm", g.feed(problem.inputs["x"]), *w["trunk"])
    for d, (dilated, mix) in zip(DILATIONS, w["blocks"]):
        size = max(4 * d, 2 * BLOCK)  # Divides the length of the cycle.
        ring = g.feed(np.zeros((1, size // BLOCK, BLOCK, 16), np.float32))
        updated = g.op("ScatterND", ring, g.feed(times[:, 0] % size // BLOCK), h)
        rows = g.op("Reshape", updated, [size, 16])
        taps = g.op("Gather", rows, g.feed((times - [2 * d, d, 0]) % size))
        z = g.op("Tanh", g.op("Gemm", g.op("Reshape", taps, [BLOCK, -1]), *dilated))
        h = g.op("Add", h, g.op("Gemm", z, *mix))
        g.carry(updated, ring, in_place=True)
    return g.op("Gemm", h, *w["head"])


def export(body: Body, problem: Problem, prepack: bool = True) -> Graph:
    """The kernel for products of a single row is only used on weights that are not packed."""
    g = Graph(prepack)
    g.output(body(g, problem), FLOAT, *problem.expected.shape[1:])
    return g


def variants(workload: Workload) -> dict[str, Callable[[Problem], Graph]]:
    packed: Callable[..., Any] = partial(partial, export)
    unpacked: Callable[..., Any] = partial(partial, export, prepack=False)
    by_kind: dict[str, dict[str, Callable[[Problem], Graph]]] = {
        "halting": {"cpp_masked": packed(halting_masked), "cpp_compact": packed(halting_compact)},
        "cell": {
            "cpp_scan": packed(partial(cell, False)),
            "cpp_scan_unpacked": unpacked(partial(cell, False)),
            "cpp_unrolled_unpacked": unpacked(partial(cell, True)),
        },
        "decode": {
            "cpp_fused": packed(partial(decode, fused_attention)),
            "cpp_fused_unpacked": unpacked(partial(decode, fused_attention)),
            "cpp_masked": packed(partial(decode, masked_attention)),
        },
        "stream_lstm": {"cpp": packed(stream_lstm)},
        "stream_conv": {"cpp_conv": packed(stream_conv), "cpp_ring": packed(stream_ring)},
    }
    return {} if workload.train else by_kind[workload.kind]


def measure(problem: Problem, g: Graph, seconds: float) -> float:
    threads = len(os.sched_getaffinity(0))  # Set by `run`.
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(g.proto(), opset_imports=opsets, ir_version=10)
    with tempfile.TemporaryDirectory() as directory:
        onnx.save(model, Path(directory, "model.onnx"))
        for name, values in g.feeds.items():
            values.tofile(Path(directory, f"{name}.bin"))
        arguments = map(str, (threads, seconds, len(problem.calls), int(g.prepack)))
        median = subprocess.check_output([ort_runner("peers/dynamic"), *arguments, directory])
        timing.check(problem, np.fromfile(Path(directory, "outputs.bin"), np.float32))
    return float(median)


if __name__ == "__main__":
    timing.main("ort", lambda _: None, variants, measure)
