"""`gpubench kernel FILE.cu`, with generated arrays."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpubench import arguments
from gpubench.arguments import MAX_ELEMENTS, shown
from gpubench.commands.kernel import run
from gpubench.errors import InputValueError, OutOfMemoryError
from gpubench.result import Result
from gpubench.system import limits

TYPE_NAMES = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "float": "float32",
    "int": "int32",
    "unsigned": "uint32",
    "size_t": "uint64",
}


def kernel(
    file: str,
    *,
    name: str | None = None,
    args: Sequence[str] = (),
    grid: str | None = None,
    block: Sequence[str] = ("256",),
    shared_bytes: str = "0",
    flops: str | None = None,
    bytes: str | None = None,
    dtype: str = "fp32",
    cache: str = "warm",
    defines: Sequence[str] = (),
    noise: str = "0.2%",
    seconds: str = "1",
    device: str = "gpu",
) -> Result:
    """Compile a CUDA kernel, time it, and say how near the card's limits it comes.

    Args:
        file: the .cu file, of up to 1 MB.
        name: the kernel's, if the file has several.
        args: in order: an array as TYPE:COUNT, such as float:1e6, or a scalar as TYPE=VALUE, such
            as int=1e6. Floats are uniform in [-1, 1), and integers are zeros.
        grid: the blocks, such as 4096 or 64x64. By default, a thread for each element.
        block: the threads, such as 256 or 16x16. Several are swept.
        shared_bytes: dynamic shared memory for each block.
        flops: the operations of one launch.
        bytes: what one launch reads and writes.
        dtype: that of the operations, for their ceiling.
        cache: warm, or cold to evict L2 before each launch.
        defines: macros as NAME=VALUE. NAME=A,B sweeps them.
        noise: sampling stops once the mean's standard error is this share of it.
        seconds: or after this long.
        device: gpu or gpu:N.
    """
    rng = np.random.default_rng(0)
    macros = {
        macro: values.split(",") if values else ["1"]
        for macro, _, values in (word.partition("=") for word in defines)
    }
    return run.kernel(
        Path(file),
        name,
        [_argument(word, rng) for word in args],
        grid,
        list(block) if len(block) > 1 else block[0],
        shared_bytes=shared_bytes,
        flops=flops,
        bytes=bytes,
        dtype=dtype,
        cache=cache,
        defines={macro: values if values[1:] else values[0] for macro, values in macros.items()},
        noise=noise,
        seconds=seconds,
        device=device,
    )


def _argument(word: str, rng: np.random.Generator) -> Any:
    found = re.fullmatch(r"(\w+)([:=])(.+)", word.lower())
    name = TYPE_NAMES.get(found[1], found[1]) if found else ""
    if not found or name not in np.sctypeDict or np.dtype(name).kind not in "fiu":
        raise InputValueError(
            "an argument is an array such as float:1e6, or a scalar such as int=5, not "
            f"{shown(word)}"
        )
    kind = np.dtype(name)
    if found[2] == "=":
        if kind.kind == "f":
            return kind.type(arguments.real(word, found[3]))
        return kind.type(arguments.count(word, found[3], np.iinfo(kind).max, np.iinfo(kind).min))
    count = arguments.count(word, found[3], MAX_ELEMENTS)
    needed, free = count * (2 * kind.itemsize + 8), limits.free_memory_bytes()
    if free is not None and needed > free:
        raise OutOfMemoryError(
            f"{word} needs {needed / 1e9:.3g} GB of the host's memory, {free / 1e9:.3g} GB free"
        )
    return rng.uniform(-1, 1, count).astype(kind) if kind.kind == "f" else np.zeros(count, kind)
