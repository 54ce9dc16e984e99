"""`gpubench kernel FILE.cu`, with generated arrays."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpubench import arguments
from gpubench.commands.kernel import run
from gpubench.errors import InputError, OutOfMemoryError
from gpubench.result import Result
from gpubench.system import limits

TYPE_NAMES = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "float": "float32"}
TYPE_NAMES |= {"int": "int32", "unsigned": "uint32", "size_t": "uint64"}


def kernel(
    file: str,
    *,
    name: str | None = None,
    args: Sequence[str] = (),
    grid: str | None = None,
    block: Sequence[str] = ("256",),
    shared_bytes: str = "0",
    defines: Sequence[str] = (),
    **others: Any,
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
        defines: macros as NAME=VALUE. NAME=A,B sweeps them.
    """
    rng = np.random.default_rng(0)
    split = (word.partition("=") for word in defines)
    macros = {macro: _values(macro, values) for macro, _, values in split}
    others["defines"] = {macro: v if v[1:] else v[0] for macro, v in macros.items()}
    values = [_argument(word, rng) for word in args]
    blocks: Any = list(block) if len(block) > 1 else block[0]
    return run.kernel(Path(file), name, values, grid, blocks, shared_bytes=shared_bytes, **others)


def _values(macro: str, text: str) -> list[str]:
    looks_grouped = re.fullmatch(r"\d{1,2}(,\d{3})+|\d{3}(,\d{3})*,0\d\d(,\d{3})*", text)
    if looks_grouped and not arguments.is_round(text.split(",")):
        readings = text.replace(",", ""), f"the sweep '{text.replace(',', ', ')}'"
        raise arguments.ambiguous(macro, text, *readings)
    return [value.strip() for value in text.split(",")] if text else ["1"]


def _argument(word: str, rng: np.random.Generator) -> Any:
    found = re.fullmatch(r"(\w+)([:=])(.+)", word.lower())
    name = TYPE_NAMES.get(found[1], found[1]) if found else ""
    if not found or name not in np.sctypeDict or np.dtype(name).kind not in "fiu":
        allowed = "an array such as float:1e6, or a scalar such as int=5"
        raise InputError(f"an argument is {allowed}, not {arguments.shown(word)}")
    kind = np.dtype(name)
    if found[2] == "=":
        if kind.kind == "f":
            return kind.type(arguments.real(word, found[3]))
        return kind.type(arguments.count(word, found[3], np.iinfo(kind).max, np.iinfo(kind).min))
    count = arguments.count(word, found[3], arguments.MAX_ELEMENTS)
    needed, free = count * (2 * kind.itemsize + 8), limits.free_memory_bytes()
    if free is not None and needed > free:
        sizes = f"{needed / 1e9:.3g} GB of the host's memory, {free / 1e9:.3g} GB free"
        raise OutOfMemoryError(f"{word} needs {sizes}")
    return rng.uniform(-1, 1, count).astype(kind) if kind.kind == "f" else np.zeros(count, kind)
