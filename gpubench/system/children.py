"""Runs Python in a new process that finds the same gpubench, and that may fail or hang."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from gpubench.errors import UnsupportedError

STEP_S, DYING_S = 0.01, 3


def run(
    words: Sequence[str],
    timeout_s: float,
    variables: Mapping[str, str] | None = None,
    cancelled: threading.Event | None = None,
) -> str:
    """Runs Python with these words and returns its output, or raises UnsupportedError."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **(variables or {})}
    # Files, not pipes: a process that is stuck in the driver would never close a pipe.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        # In a session of its own, Ctrl-C reaches this process alone, which then ends the other.
        child = subprocess.Popen(
            [sys.executable, *words],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
        deadline = time.monotonic() + timeout_s
        try:
            while child.poll() is None:
                if time.monotonic() > deadline or (cancelled and cancelled.is_set()):
                    raise UnsupportedError(f"it gave no answer in {timeout_s:g} s, and was stopped")
                time.sleep(STEP_S)
        finally:
            child.kill()
            with suppress(subprocess.TimeoutExpired):
                child.wait(DYING_S)
        output.seek(0)
        errors.seek(0)
        text, complaint = (f.read().decode(errors="replace").strip() for f in (output, errors))
    if text and child.returncode >= 0:
        return text
    cause = complaint.rpartition("\n")[2].removeprefix("gpubench: ")
    killed = f"it was killed by signal {-child.returncode}"
    cause = cause or f"it ended with status {child.returncode}"
    raise UnsupportedError(killed if child.returncode < 0 else cause)


def run_json(
    words: Sequence[str], timeout_s: float, cancelled: threading.Event | None = None
) -> Any:
    """As `run`, but parses the last line as JSON; a library may have printed before it."""
    return json.loads(run(words, timeout_s, cancelled=cancelled).rpartition("\n")[2])


@contextmanager
def pool(count: int) -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
    """Threads to run processes from, and the `cancelled` that stops those left on the way out."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(count) as threads:
        try:
            yield threads, cancelled
        finally:
            cancelled.set()
