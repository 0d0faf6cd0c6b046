"""Checks exported models with onnx.checker, and compares what ONNX Runtime computes from them.

Usage: check_in_onnx_runtime.py SWITCHYARD FOLDER...

Each FOLDER holds cases: those that onnx_cases wrote, or Keras models with inputs x* and Keras's
predictions p*, which the SWITCHYARD command exports first.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from keras_cases import AGAINST_KERAS, compare, export, numbered

# What each kind of case may be refused for.
REFUSALS = {
    "it reads texts": ("op", "layer", "keras"),
    "ops::gradients passes through": ("op", "graph"),
    "it serves only training": ("op",),
}
# The tolerances of the random graphs' own test.
FLOAT32, FLOAT64 = (1e-4, 1e-4), (1e-10, 1e-10)
# ONNX Runtime has these only for float32.
SINGLE_PRECISION = {"Conv", "ConvTranspose", "AveragePool", "MaxPool"}
LEVELS = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL


def op_types(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


def session_of(path: Path, level: Any) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def check_run(session: Any, graph: Any, run: Path, is_keras: bool) -> None:
    feed = {
        port.name: x.astype(onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))
        for port, x in zip(graph.input, numbered(run, "x"), strict=True)
    }
    failure = run / "failure.txt"
    try:
        outputs = session.run(None, feed)
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        assert failure.exists() and failure.read_text() in str(error), f"{run.name}: {error}"
        return
    assert not failure.exists(), f"{run.name}: did not fail"
    is_double = SINGLE_PRECISION.isdisjoint(op_types(graph))
    for i, (got, want) in enumerate(zip(outputs, numbered(run, "p"), strict=True)):
        assert is_keras or got.dtype == want.dtype, f"output {i}: {got.dtype}, not {want.dtype}"
        assert got.shape == want.shape, f"output {i}: shape {got.shape}, not {want.shape}"
        if (run.parent / "shapes_only.txt").exists():
            continue
        own = FLOAT64 if is_double and want.dtype == np.float64 else FLOAT32
        compare(got, want, AGAINST_KERAS if is_keras else own, f"{run.name}, output {i}")


def check_model(path: Path, runs: list[Path], is_keras: bool) -> None:
    assert runs, "it has no run"
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path, load_external_data=False).graph
    for level in LEVELS:
        session = session_of(path, level)
        for run in runs:
            check_run(session, graph, run, is_keras)


def kind_of(case: Path) -> str:
    return "keras" if (case / "p0.npy").exists() else case.name.split("_")[0]


def outcome_of(command: str, case: Path) -> str:
    is_keras = kind_of(case) == "keras"
    with tempfile.TemporaryDirectory() as scratch:
        path = (Path(scratch) if is_keras else case) / "model.onnx"
        if is_keras:
            refusal = export(command, case, path)
        else:
            refusal = "" if path.exists() else (case / "refusal.txt").read_text()
        if refusal:
            may = any(words in refusal and kind_of(case) in by for words, by in REFUSALS.items())
            return "refused" if may else refusal
        try:
            check_model(path, [case] if is_keras else sorted(case.glob("run*")), is_keras)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    return "passed"


def outcomes_of(command: str, cases: list[Path]) -> Iterator[str]:
    """In another process, since some faults end ONNX Runtime's."""
    pool = ProcessPoolExecutor(1)
    for case in cases:
        try:
            yield pool.submit(outcome_of, command, case).result()
        except BrokenProcessPool:
            pool = ProcessPoolExecutor(1)
            yield "the process ended"
    pool.shutdown()


def main(command: str, folders: list[Path]) -> int:
    status = 0
    for folder in folders:
        marks = ("p0.npy", "model.onnx", "refusal.txt")
        cases = sorted({mark.parent for name in marks for mark in folder.glob(f"*/{name}")})
        tally: dict[str, Counter[str]] = {}
        for outcome, case in zip(outcomes_of(command, cases), cases):
            if outcome not in ("passed", "refused"):
                print(f"{case.name}: {' '.join(outcome.split())[:400]}", flush=True)
                outcome, status = "failed", 1
            tally.setdefault(kind_of(case), Counter())[outcome] += 1
        for kind, counts in tally.items():
            figures = ", ".join(f"{counts[key]} {key}" for key in ("passed", "refused", "failed"))
            print(f"ONNX, {folder.name if kind == 'keras' else kind + ' cases'}: {figures}")
        if not cases:
            print(f"{folder} has no cases")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], [Path(name) for name in sys.argv[2:]]))
