"""Predicts from Python, through ctypes and NumPy. Copy this file, and import Predictor.

As a program, it runs the model that ../serving/train.cpp exports:

    python3 switchyard_runtime.py libswitchyard_runtime.so MODEL.safetensors
"""

import ctypes
import os
import sys
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

# In the order of sy_dtype.
DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("data", c_void_p),
        ("size", c_int64),
        ("shape", c_int64 * 8),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("has_rows", c_int32),
        ("is_text", c_int32),
        ("is_streamed", c_int32),
    ]

    def view(self) -> Any:
        """The predictor's own memory."""
        dtype = np.dtype(DTYPES[self.dtype])
        memory = (ctypes.c_char * (self.size * dtype.itemsize)).from_address(self.data or 0)
        return np.ndarray(self.shape[: self.rank], dtype, memory)


def load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.sy_last_error.restype = c_char_p
    library.sy_close.argtypes, library.sy_close.restype = [c_void_p], None
    for count in library.sy_input_count, library.sy_output_count:
        count.argtypes, count.restype = [c_void_p], c_size_t

    def raise_on_error(status: Any, *_: Any) -> Any:
        if status != 0:
            raise RuntimeError(library.sy_last_error().decode(errors="replace"))

    signatures: dict[str, list[Any]] = {
        "sy_open": [c_char_p, c_void_p, POINTER(c_void_p)],
        "sy_input": [c_void_p, c_size_t, POINTER(Tensor)],
        "sy_output": [c_void_p, c_size_t, POINTER(Tensor)],
        "sy_resize_input": [c_void_p, c_size_t, POINTER(c_int64), c_int32],
        "sy_run": [c_void_p, c_int64],
    }
    for name, types in signatures.items():
        function = getattr(library, name)
        function.argtypes, function.errcheck = types, raise_on_error
    return library


def padded_bytes(texts: Any) -> Any:
    """With one more axis, which holds each text's UTF-8 bytes and then zeros."""
    if not all(isinstance(text, (str, bytes)) for text in texts.flat):
        raise ValueError("a text input takes only str or bytes")
    encoded = np.array([t.encode() if isinstance(t, str) else t for t in texts.flat], np.bytes_)
    return encoded.view(np.uint8).reshape(*texts.shape, encoded.itemsize)


class Predictor:
    def __init__(self, library_path: str, model_path: str) -> None:
        self.library = load(library_path)
        self.handle = c_void_p()
        self.library.sy_open(os.fsencode(model_path), None, byref(self.handle))
        weakref.finalize(self, self.library.sy_close, self.handle)

    def tensor(self, describe: Any, index: int) -> Tensor:
        tensor = Tensor()
        describe(self.handle, index, byref(tensor))
        return tensor

    def fill(self, index: int, values: Any) -> None:
        port = self.tensor(self.library.sy_input, index)
        if port.is_text:
            values = padded_bytes(values)
        if values.shape != tuple(port.shape[: port.rank]):
            shape = (c_int64 * values.ndim)(*values.shape)
            self.library.sy_resize_input(self.handle, index, shape, values.ndim)
        buffer = self.tensor(self.library.sy_input, index).view()
        buffer[...] = values
        if buffer.dtype.kind != "f" and not np.array_equal(buffer, values):
            raise ValueError(f'input "{port.name.decode()}" takes only {buffer.dtype} values')

    def predict(self, *inputs: Any) -> list[Any]:
        """Takes an array for each input, and gives one for each output."""
        arrays = [np.asarray(values) for values in inputs]
        if len(arrays) != (count := self.library.sy_input_count(self.handle)):
            raise ValueError(f"the model has {count} inputs, but was given {len(arrays)}")
        for index, values in enumerate(arrays):
            self.fill(index, values)
        ports = [self.tensor(self.library.sy_input, index) for index in range(count)]
        self.library.sy_run(self.handle, max((p.shape[0] for p in ports if p.has_rows), default=1))
        return [
            self.tensor(self.library.sy_output, index).view().copy()
            for index in range(self.library.sy_output_count(self.handle))
        ]


def main(library_path: str, model_path: str) -> int:
    readings = np.random.default_rng(1).uniform(-1, 1, (300, 2))
    kinds = np.arange(300) % 3
    (values,) = Predictor(library_path, model_path).predict(readings, kinds)
    a, b = readings.T
    error = np.abs(values[:, 0] - np.choose(kinds, [a + b, a * b, abs(a - b)])).mean()
    print(f"mean error {error:.3f}")
    return 0 if error < 0.05 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
