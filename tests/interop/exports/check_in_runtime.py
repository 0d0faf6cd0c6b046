"""Exports Keras models, and compares what the small runtime predicts with what Keras did.

Usage: check_in_runtime.py SWITCHYARD RUNTIME_LIBRARY FOLDER...
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from keras_cases import AGAINST_KERAS, compare, export, numbered

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "examples/embedding"))

from switchyard_runtime import Predictor  # noqa: E402


def as_pandas_would(x: Any) -> Any:
    return x.astype(object) if x.dtype.kind in "SU" else x


def check(command: str, library: str, case: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model.safetensors"
        refusal = export(command, case, path)
        assert not refusal, refusal
        outputs = Predictor(library, str(path)).predict(*map(as_pandas_would, numbered(case, "x")))
    for i, (got, want) in enumerate(zip(outputs, numbered(case, "p"), strict=True)):
        assert np.shape(got) == want.shape, f"output {i}: shape {got.shape}, not {want.shape}"
        compare(got, want, AGAINST_KERAS, f"output {i}")


def main(command: str, library: str, folders: list[Path]) -> int:
    status = 0
    for folder in folders:
        cases = sorted(mark.parent for mark in folder.glob("*/p0.npy"))
        passed = 0
        for case in cases:
            try:
                check(command, library, case)
                passed += 1
            except (AssertionError, RuntimeError, ValueError) as error:
                print(f"{case.name}: {error}", flush=True)
        print(f"The small runtime, {folder.name}: {passed} of {len(cases)} passed")
        if not cases or passed < len(cases):
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], [Path(name) for name in sys.argv[3:]]))
