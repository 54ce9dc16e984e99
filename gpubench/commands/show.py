"""load, and its command `show`: a saved result, as it was."""

import os
from typing import Annotated

from gpubench.core import kinds
from gpubench.core.schema import ResultDict
from gpubench.report import reader
from gpubench.report.result import Result, restored


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that was saved as JSON."""
    return restored(reader.read(path))


@kinds.checked
def show(file: Annotated[str, "the .json file."]) -> Result:
    """Print a saved result, or convert it with -o."""
    return load(file)


def _why_strict_fails(result: ResultDict) -> str | None:
    """A saved pass is not trusted."""
    if "regression" in result and (strict := kinds.of(result).strict):  # it has no verdict
        return strict(result)
    if fault := kinds.unless_normal(result):
        return fault if result.get("verdict") else f"{fault}; `gpubench explain` gives it one"
    fault = kinds.unless_normal(kinds.find("explain").run(result))
    return fault and f"judged again, {fault}; `gpubench explain` says why"


KIND = kinds.Kind(load, shell=show, status=lambda result: 0, strict=_why_strict_fails)
