"""Run a peer's script in the peers' own environment, with arrays in and arrays out."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ENVIRONMENT = HERE.parent / ".venv-peers"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def peer_python() -> Path:
    python, ready = ENVIRONMENT / "bin" / "python", ENVIRONMENT / ".ready"
    if not ready.exists():
        subprocess.run(["python3.11", "-m", "venv", ENVIRONMENT], check=True)
        requirements = HERE / "peers-requirements.txt"
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        ready.touch()
    return python


def run_peer(script: str, **inputs: object) -> dict[str, np.ndarray]:
    """Run `peer_scripts/<script>.py IN.npz OUT.npz` on one thread, and return what it saved."""
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, **inputs)
        command = [peer_python(), HERE / "peer_scripts" / f"{script}.py", given, answer]
        subprocess.run(command, check=True, env=os.environ | ONE_THREAD)
        with np.load(answer) as saved:
            return dict(saved)
