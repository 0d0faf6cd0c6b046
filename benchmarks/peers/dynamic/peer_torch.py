"""PyTorch: eager, TorchScript and torch.compile, with the fused Adam kernel called directly."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from dynamic import timing
from dynamic.problems import Problem, Weights
from dynamic.workloads import BLOCK, DILATIONS, EXPERTS, HEADS, NORM_EPSILON, STEP_SCALE, Workload
from harness import Step
from peer_torch import bare_adam, set_threads
from workloads import LEARNING_RATE

Layer = tuple[Tensor, Tensor]
Model = Callable[..., Any]  # Weights, inputs, state -> output, or a tuple of output and new state.

ADAM = {"lr": LEARNING_RATE, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}


def tensors(tree: Any) -> Any:
    return tree_map(lambda array: torch.tensor(array).contiguous(), tree)


def dense(h: Tensor, layer: Layer) -> Tensor:
    return torch.addmm(layer[1], h, layer[0])


def norm(h: Tensor, layer: Layer) -> Tensor:
    return F.layer_norm(h, (h.shape[-1],), *layer, NORM_EPSILON)


def inductor(function: Model) -> Model:
    return torch.compile(function, dynamic=False, fullgraph=True, options={"cpp_wrapper": True})


def masked(h: Tensor, n: Tensor, up: Layer, down: Layer, scale: float) -> Tensor:
    t, going = 0, n[:, None] > 0
    while bool(going.any()):
        h = torch.addcmul(h, dense(dense(h, up).relu_(), down), going, value=scale)
        t += 1
        going = n[:, None] > t
    return h


def compact_steps(
    h: Tensor, n: Tensor, up: Layer, down: Layer, scale: float
) -> tuple[Tensor, Tensor, list[tuple[Tensor, Tensor, Tensor]]]:
    """Returns all steps' results end to end, the place of each row's last one, and a tape."""
    rows = torch.arange(len(h))
    results, owners = [], []
    tape: list[tuple[Tensor, Tensor, Tensor]] = []
    while len(rows) > 0:
        hidden = dense(h, up).relu_()
        results.append(torch.add(h, dense(hidden, down), alpha=scale))
        owners.append(rows)
        keep = (n > len(results)).nonzero().view(-1)
        tape.append((h, hidden, keep))
        h = results[-1].index_select(0, keep)
        n, rows = n.index_select(0, keep), rows.index_select(0, keep)
    owner = torch.cat(owners)
    last = torch.zeros_like(owners[0]).scatter_reduce_(0, owner, torch.arange(len(owner)), "amax")
    return torch.cat(results), last, tape


def compact(h: Tensor, n: Tensor, up: Layer, down: Layer, scale: float) -> Tensor:
    results, last, _ = compact_steps(h, n, up, down, scale)
    return results.index_select(0, last)


class CompactByHand(torch.autograd.Function):
    """`compact` with each weight gradient as one product over all the steps."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, n: Tensor, scale: float, *w: Tensor) -> Tensor:
        results, ctx.last, ctx.tape = torch.jit.script(compact_steps)(h, n, w[:2], w[2:], scale)
        ctx.up, ctx.down, ctx.scale = w[0], w[2], scale
        return results.index_select(0, ctx.last)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, hiddens, _ = zip(*ctx.tape)
        sizes = [h.shape[0] for h in inputs]
        outer = grad.new_zeros(sum(sizes), grad.shape[1]).index_add_(0, ctx.last, grad)
        up, down, grad, inners = ctx.up.T, ctx.down.T * ctx.scale, grad[:0], []
        for g, (_, hidden, keep) in zip(outer.split(sizes)[::-1], ctx.tape[::-1]):
            g.index_add_(0, keep, grad)
            inners.append(torch.ops.aten.threshold_backward.default(g.mm(down), hidden, 0))
            grad = torch.addmm(g, inners[-1], up)
        inner, outer = torch.cat(inners[::-1]), outer.mul_(ctx.scale)
        up_grads = torch.cat(inputs).T @ inner, inner.sum(0)
        return grad, None, None, *up_grads, torch.cat(hiddens).T @ outer, outer.sum(0)


def compact_by_hand(h: Tensor, n: Tensor, up: Layer, down: Layer, scale: float) -> Tensor:
    return CompactByHand.apply(h, n, scale, *up, *down)


def halting(loop: Model, w: Weights, x: Tensor, n: Tensor) -> Tensor:
    return dense(loop(dense(x, w["trunk"]).relu_(), n, w["up"], w["down"], STEP_SCALE), w["head"])


def cell_steps(h: Tensor, projected: Tensor, recurrent: Tensor, layer: Layer) -> Tensor:
    for p in projected.unbind():
        z = F.layer_norm(torch.addmm(p, h, recurrent), [256], layer[0], layer[1])
        gate, candidate = z.chunk(2, 1)
        h = torch.lerp(candidate.tanh(), h, gate.sigmoid())
    return h


def cell(steps: Model, span: int, w: Weights, x: Tensor) -> Tensor:
    """Projects the inputs at once, then runs `span` steps in each call of `steps`."""
    kernel, recurrent = w["cell"][0].split([32, 128])
    projected = dense(x.transpose(0, 1).flatten(0, 1), (kernel, w["cell"][1]))
    h = torch.zeros(len(x), 128, requires_grad=kernel.requires_grad)  # Spares a second compilation.
    for part in projected.view(-1, span, len(x), 256).unbind():
        h = steps(h, part, recurrent, w["norm"])
    return dense(h, w["head"])


def embedding_head(w: Weights, rows: Tensor, labels: Tensor) -> Tensor:
    h = dense(rows.view(len(labels), -1), w["hidden"]).relu_()
    return F.cross_entropy(dense(h, w["head"]), labels)


def sparse_adam(problem: Problem) -> Step:
    w, ids, labels = tensors((problem.weights, list(problem.inputs["ids"]), problem.labels))
    table = w.pop("table").requires_grad_()
    minimize = bare_adam([p.requires_grad_() for p in tree_leaves(w)])
    optimizer = torch.optim.SparseAdam([table], LEARNING_RATE)

    def step(i: int) -> Tensor:
        loss = embedding_head(w, F.embedding(ids[i], table, sparse=True), labels)
        minimize(loss)
        optimizer.step()
        table.grad = None
        return loss.detach()

    return step


def gathered_adam(problem: Problem) -> Step:
    """Gathers the distinct rows and their moments, runs fused Adam and writes them back."""
    w, ids, labels = tensors((problem.weights, list(problem.inputs["ids"]), problem.labels))
    table = w.pop("table")
    tables = table, torch.zeros_like(table), torch.zeros_like(table)
    minimize, count = bare_adam([p.requires_grad_() for p in tree_leaves(w)]), torch.zeros(())

    def step(i: int) -> Tensor:
        distinct, places = ids[i].view(-1).long().unique(return_inverse=True)
        rows, first, second = (t.index_select(0, distinct) for t in tables)
        looked_up = rows.index_select(0, places).requires_grad_()
        loss = embedding_head(w, looked_up, labels)
        minimize(loss)
        grad = torch.zeros_like(rows).index_add_(0, places, looked_up.grad)
        arguments: Any = [rows], [grad], [first], [second], [], [count.add_(1)]
        torch._fused_adam_(*arguments, amsgrad=False, maximize=False, **ADAM)
        for whole, part in zip(tables, (rows, first, second)):
            # The copy goes element by element, so wider elements make it faster.
            whole.view(torch.complex128).index_copy_(0, distinct, part.view(torch.complex128))
        return loss.detach()

    return step


def attend(h: Tensor, batch: int, *layers: Layer) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A block up to its routing: the residual, the experts' input, the gate and the choice."""
    norm1, qkv, out, norm2, gate = layers
    heads = dense(norm(h, norm1), qkv).view(batch, -1, 3, HEADS, 64).unbind(2)
    mixed = F.scaled_dot_product_attention(*(t.transpose(1, 2) for t in heads), is_causal=True)
    h = h + dense(mixed.transpose(1, 2).reshape(h.shape), out)
    u = norm(h, norm2)
    share, choice = dense(u, gate).softmax(1).max(1)
    return h, u, share, choice


def lm(attention: Model, w: Weights, tokens: Tensor) -> Tensor:
    """Sorts the tokens by expert and loops over the experts that have any."""
    h = (F.embedding(tokens, w["tokens"]) + w["positions"][:tokens.shape[1]]).flatten(0, 1)
    for block in w["blocks"]:
        layers = (block[name] for name in ("norm1", "qkv", "out", "norm2", "gate"))
        h, u, gate, choice = attention(h, len(tokens), *layers)
        order = choice.argsort()
        groups = u.index_select(0, order).split(choice.bincount(minlength=EXPERTS).tolist())
        outputs = [
            dense(F.gelu(dense(group, up)), down)
            for group, (up, down) in zip(groups, block["experts"]) if len(group)
        ]
        h = torch.addcmul(h, torch.cat(outputs).index_select(0, order.argsort()), gate[:, None])
    return dense(norm(h, w["norm"]), w["head"])


@torch.jit.script_if_tracing
def attend_prefix(qkv: Tensor, position: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    (q, k, v), end = qkv.unbind(), int(position) + 1
    keys.narrow(2, end - 1, 1).copy_(k)
    values.narrow(2, end - 1, 1).copy_(v)
    return F.scaled_dot_product_attention(q, keys.narrow(2, 0, end), values.narrow(2, 0, end))


@torch.jit.script_if_tracing
def chosen_expert(u: Tensor, choice: Tensor, up: Layer, down: Layer) -> Tensor:
    e = int(choice)
    return dense(F.gelu(dense(u, (up[0][e], up[1][e]))), (down[0][e], down[1][e]))


def decode(w: Weights, token: Tensor, position: Tensor, *caches: Tensor) -> Tensor:
    h = w["tokens"].index_select(0, token) + w["positions"].index_select(0, position)
    for block, keys, values in zip(w["blocks"], caches[::2], caches[1::2]):
        qkv = dense(norm(h, block["norm1"]), block["qkv"]).view(3, 1, HEADS, 1, -1)
        h = h + dense(attend_prefix(qkv, position, keys, values).reshape(1, -1), block["out"])
        u = norm(h, block["norm2"])
        gate, choice = dense(u, block["gate"]).softmax(1).max(1)
        h = torch.addcmul(h, chosen_expert(u, choice, *block["experts"]), gate)
    return dense(norm(h, w["norm"]), w["head"])


def stack_experts(w: Weights) -> None:
    """Also stores each kernel with its inputs adjacent."""
    for block in w["blocks"]:
        stacked = tree_map(lambda *parts: torch.stack(parts), *block["experts"])
        block["experts"] = [(kernel.mT.contiguous().mT, bias) for kernel, bias in stacked]


def stream_lstm(w: Weights, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    state = h.view(1, 1, -1), c.view(1, 1, -1)
    outputs, h, c = torch.lstm(x[:, None], state, w["lstm"], True, 1, 0.0, False, False, False)
    return dense(outputs.view(BLOCK, -1), w["head"]), h, c


def split_lstm(w: Weights) -> None:
    kernel, bias = w["lstm"]
    w["lstm"] = [kernel[:1].T.contiguous(), kernel[1:].T.contiguous(), bias, torch.zeros_like(bias)]


def stream_conv(w: Weights, x: Tensor, *histories: Tensor) -> tuple[Tensor, ...]:
    """Each convolution is one matrix product, which beats conv1d at this size."""
    h, kept = dense(x, w["trunk"]), []
    for d, history, (dilated, mix) in zip(DILATIONS, histories, w["blocks"]):
        past = torch.cat([history, h])
        kept.append(past[BLOCK:])
        taps = torch.cat([past[:BLOCK], past[d:d + BLOCK], h], 1)
        h = h + dense(dense(taps, dilated).tanh_(), mix)
    return dense(h, w["head"]), *kept


def eager(function: Model, _: list[Tensor]) -> Model:
    return function


def traced(function: Model, example: list[Tensor]) -> Model:
    """The weights become constants. Scripted functions keep their control flow."""
    return torch.jit.trace(lambda *a: function(*a), [t.clone() for t in example], check_trace=False)


def predictor(
    prepare: Callable[[Model, list[Tensor]], Model],
    model: Model,
    problem: Problem,
    arrange: Callable[[Weights], None] | None = None,
) -> Step:
    w, calls, state = tensors((problem.weights, problem.calls, problem.state))
    if arrange:
        arrange(w)
    forward = prepare(partial(model, w), calls[0] + state)
    if not problem.workload.kind.startswith("stream"):  # Any state is changed in place.
        return lambda i: forward(*calls[i], *state)

    def step(i: int) -> Tensor:
        output, *state[:] = forward(*calls[i], *state)
        return output

    return step


def predictors(
    model: Model, arrange: Callable[[Weights], None] | None = None
) -> dict[str, Callable[[Problem], Step]]:
    """torch.compile was slower than TorchScript for decoding and for the convolutions."""
    forms = {"eager": eager, "script": traced}
    return {name: partial(predictor, form, model, arrange=arrange) for name, form in forms.items()}


def trainer(model: Model, problem: Problem) -> Step:
    w, calls, labels = tensors((problem.weights, problem.calls, problem.labels))
    minimize, labels = bare_adam([p.requires_grad_() for p in tree_leaves(w)]), labels.long()

    def step(i: int) -> Tensor:
        loss = F.cross_entropy(model(w, *calls[i]), labels)
        minimize(loss)
        return loss.detach()

    return step


def variants(workload: Workload) -> dict[str, Callable[[Problem], Step]]:
    script = torch.jit.script
    plain: Callable[..., Step] = partial(predictor, eager)
    if workload.train:
        plain = trainer
    match workload.kind:
        case "halting":
            loops = {"masked_script": script(masked), "compact_script": script(compact)}
            loops |= {"compact_by_hand": compact_by_hand} if workload.train else {}
            return {name: partial(plain, partial(halting, loop)) for name, loop in loops.items()}
        case "cell":
            return {
                "eager": partial(plain, partial(cell, cell_steps, 100)),
                "script": partial(plain, partial(cell, script(cell_steps), 100)),
                "compile_10_steps": partial(plain, partial(cell, inductor(cell_steps), 10)),
            }
        case "embedding":
            return {"sparse_adam": sparse_adam, "gathered_adam": gathered_adam}
        case "lm":
            return {
                "sorted_eager": partial(trainer, partial(lm, attend)),
                "sorted_compile": partial(trainer, partial(lm, inductor(attend))),
            }
        case "decode":
            return predictors(decode, stack_experts)
        case "stream_lstm":
            return predictors(stream_lstm, split_lstm)
        case "stream_conv":
            return predictors(stream_conv)


def measure(problem: Problem, step: Step, seconds: float) -> float:
    with torch.inference_mode(not problem.workload.train):
        return timing.time_step(problem, step, seconds)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".*torch.jit.*")
    timing.main("torch", set_threads, variants, measure)
