"""Opens in Keras each model that interop_models wrote, and compares what the two compute."""

import sys
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def arrays(folder: Path, letter: str) -> list[Any]:
    count = len(list(folder.glob(f"{letter}[0-9]*.npy")))
    return [np.load(folder / f"{letter}{number}.npy") for number in range(count)]


def packed(values: list[Any]) -> Any:
    values = [tf.constant(array) for array in values]
    return values[0] if len(values) == 1 else values


def compare(model: Any, folder: Path, letter: str, stage: str) -> None:
    outputs = keras.tree.flatten(model(packed(arrays(folder, "x")), training=False))
    for theirs, ours in zip(outputs, arrays(folder, letter), strict=True):
        assert theirs.shape == ours.shape, f"{stage}: shapes {theirs.shape} and {ours.shape}"
        excess = np.max(np.abs(ours - theirs) / (1e-4 + 1e-3 * np.abs(theirs)))
        assert excess <= 1, f"{stage}: off by {excess:.3g} tolerances"


def check_refusal(folder: Path) -> None:
    try:
        keras.saving.load_model(folder / "model.keras")
    except (TypeError, ValueError) as error:
        reason = str(error).split("Full object config")[0]
        wanted = (folder / "obstacle.txt").read_text()
        assert wanted in reason and "Functional" not in reason, f"refused so: {reason[:300]}"
    else:
        raise AssertionError("Keras loaded a model that it cannot compute")


def check(folder: Path) -> None:
    # As in a new process, the names that Keras makes up start over.
    keras.backend.clear_session()
    if folder.name.startswith("refused_"):
        return check_refusal(folder)
    targets = arrays(folder, "y")
    with warnings.catch_warnings():
        # Keras only warns when it drops the optimizer's state.
        warnings.filterwarnings("error", "Skipping variable loading")
        model = keras.saving.load_model(folder / "model.keras", compile=bool(targets))
    compare(model, folder, "p", "as loaded")
    if not targets:
        return
    model.run_eagerly = True
    model.train_on_batch(packed(arrays(folder, "x")), packed(targets))
    compare(model, folder, "q", "after one more step")
    if folder.name.startswith("own_"):
        model = keras.saving.load_model(folder / "model.keras", compile=False)
        model.load_weights(folder / "stepped.weights.h5")
        compare(model, folder, "q", "after load_weights")


def main() -> int:
    folders = []
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        if b'"keras2_hard_sigmoid"' in (folder / "model.keras").read_bytes():
            print(f"SKIP {folder.name}: Keras 3 lacks the hard_sigmoid of Keras 2")
        else:
            folders.append(folder)
    failed = 0
    for folder in folders:
        try:
            check(folder)
        except Exception as error:
            failed += 1
            print(f"FAIL {folder.name}: {type(error).__name__}: {str(error)[-600:]}")
    print(f"Keras {keras.__version__}: {len(folders) - failed} passed, {failed} failed")
    return 0 if folders and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
