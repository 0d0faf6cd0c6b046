"""Where the peers' environments and the zoo's cases are, and how their processes are started."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PEERS = ("keras", "torch", "jax", "ort")
PEERS_DIR = Path(os.environ.get("PEERS_DIR") or Path.home() / ".cache/switchyard-peers").absolute()
ZOO_DIR = Path(os.environ.get("ZOO_DIR") or Path.home() / ".cache/switchyard-zoo").absolute()

# Stops glibc from returning large tensors to the kernel and faulting them back in on every step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def python(name: str) -> Path:
    path = PEERS_DIR / name / "bin/python"
    if not path.exists():
        sys.exit(f"{path} is missing: run {ROOT / 'setup'} {name}, or set PEERS_DIR")
    return path


def environment(threads: int, backend: str = "tensorflow") -> dict[str, str]:
    pools = (
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
    )
    return {
        **os.environ,
        **dict.fromkeys(pools, str(threads)),
        "OPENBLAS_NUM_THREADS": "1",  # Only NumPy uses it.
        "KERAS_BACKEND": backend,
        "JAX_PLATFORMS": "cpu",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        # Inductor's test for vector instructions fails to load in conda-forge's build, and it then
        # writes scalar code without a warning.
        "TORCHINDUCTOR_VEC_ISA_OK": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "peers"))),
        "PYTHONWARNINGS": "ignore",
    }


def pin(threads: int) -> None:
    """Confines this process to `threads` CPUs: the one limit that every peer obeys."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def status_mib(key: str) -> float:
    """This process's resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def ort_runner(folder: str = "peers") -> Path:
    """Compiles a folder's ort_runner.cpp into ONNX Runtime's environment, if it has changed."""
    prefix, source = (PEERS_DIR / "ort").resolve(), ROOT / folder / "ort_runner.cpp"
    binary = prefix / f"bin/switchyard-{Path(folder).name}-runner"
    if not binary.exists() or binary.stat().st_mtime < source.stat().st_mtime:
        flags = ["-std=c++17", "-O2", f"-isystem{prefix}/include/onnxruntime/core/session"]
        link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime"]
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, str(source), "-o", str(binary), *link], check=True)
    return binary
