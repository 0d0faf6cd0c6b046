"""A case is a folder with a model, its inputs x*.npy and its predictions p*.npy."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np

# A tolerance has an absolute and a relative part.
AGAINST_KERAS = (1e-4, 1e-3)


def numbered(folder: Path, letter: str) -> list[Any]:
    count = len(list(folder.glob(f"{letter}[0-9]*.npy")))
    return [np.load(folder / f"{letter}{number}.npy") for number in range(count)]


def compare(got: Any, want: Any, tolerance: tuple[float, float], what: str) -> None:
    if want.dtype.kind == "f":
        agrees = np.isclose(got, want, atol=tolerance[0], rtol=tolerance[1], equal_nan=True)
    else:
        agrees = got == want
    assert agrees.all(), f"{what}: {got[~agrees][:4]}, not {want[~agrees][:4]}"


def export(command: str, case: Path, path: Path) -> str:
    """Returns the reason if it is refused."""
    model = next(case / name for name in ("model.json", "model.keras", "model.h5")
                 if (case / name).exists())
    weights = ["--weights", str(case / "model.h5")] if model.suffix == ".json" else []
    done = subprocess.run([command, "export", model, *weights, "-o", path], capture_output=True)
    return "" if done.returncode == 0 else f"status {done.returncode}: {done.stderr.decode()}"
