"""Shows that only the chosen parts of an exported model run in ONNX Runtime, on one thread.

Usage: time_exports.py EXPORT_WORKLOADS. The status is 1 if a goal is missed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

FEEDS, ROUNDS = 64, 15
HALTING_ROWS, MOST_TURNS = 256, 32
MOST_FOR_BRANCHES = 3.0


class Timed:
    def __init__(self, path: Path, feeds: list[list[Any]]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [port.name for port in self.session.get_inputs()]
        self.feeds = [dict(zip(names, feed, strict=True)) for feed in feeds]
        self.best = float("inf")

    def outputs(self) -> Any:
        return self.session.run(None, self.feeds[0])[0]

    def take_round(self) -> None:
        """Keeps the lowest median, in microseconds."""
        times = []
        for feed in self.feeds:
            start = time.perf_counter()
            self.session.run(None, feed)
            times.append(1e6 * (time.perf_counter() - start))
        self.best = min(self.best, statistics.median(times))


def load(folder: Path) -> dict[str, Timed]:
    rng = np.random.default_rng(1)
    x = rng.standard_normal((HALTING_ROWS, 64), np.float32)
    turns = np.minimum(rng.geometric(0.25, (FEEDS, HALTING_ROWS)), MOST_TURNS).astype(np.int32)
    feeds: dict[str, list[list[Any]]] = {"nothing": [[x[:1, :1]]] * FEEDS}
    for count in (2, 64):
        indices = rng.integers(0, count, (FEEDS, 1), np.int32)
        feeds[f"routed_{count}"] = [[x[:1], index] for index in indices]
    feeds["halting"] = feeds["masked"] = [[x, own] for own in turns]
    return {name: Timed(folder / f"{name}.onnx", own) for name, own in feeds.items()}


def main(exporter: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([exporter, folder], check=True)
        models = load(Path(folder))
    np.testing.assert_allclose(models["halting"].outputs(), models["masked"].outputs(), atol=1e-4)
    for _ in range(ROUNDS):
        for model in models.values():
            model.take_round()
    # Python's share of each call would flatter the ratios.
    call = models.pop("nothing").best
    cost = {name: model.best - call for name, model in models.items()}
    branches, masking = cost["routed_64"] / cost["routed_2"], cost["masked"] / cost["halting"]
    print(f"Without the {call:.1f} us of an empty call:")
    print(f"one row through 2 branches {cost['routed_2']:.1f} us, through 64 "
          f"{cost['routed_64']:.1f} us: {branches:.2f}x (at most {MOST_FOR_BRANCHES:g}x)")
    print(f"halting {cost['halting']:.0f} us, masked {cost['masked']:.0f} us: "
          f"{masking:.2f}x as fast (above 1x)")
    return int(branches > MOST_FOR_BRANCHES or masking <= 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
