"""kernel: compile and time the user's own CUDA C++."""

from gpubench import schema
from gpubench.analysis.rules import CEILINGS, CLOCK
from gpubench.commands.kernel import plots, shell, view, work
from gpubench.commands.kernel.rules import KERNEL, OWN_CODE
from gpubench.commands.kernel.run import kernel as kernel
from gpubench.kinds import Command, Kind
from gpubench.schema import AMOUNT, DTYPE, POSITIVE

_PARAMS = {"block grid": [POSITIVE], "defines": {str: str}, "dtype": DTYPE, "cache name?": str}
_OTHERS = ["flops", "bytes", "dtype", "cache", "arch", "noise", "seconds", "device"]
KIND = Kind(
    "kernel", run=kernel, view=view.blocks, plots=(plots.roofline, plots.bars),
    question="own_code",
    keys={"results*": schema.rows("kernel", _PARAMS)["results"], "samples_s": list},
    row=work.ROW
    | {"params": _PARAMS, "resources": {"registers shared_bytes spill_bytes? occupancy": AMOUNT}},
    figure=work.figure, job=("name", "dtype"),
    detail=("flops", "bytes", "cache"), variant=view.variant,
    evidence=work.evidence, rules=(CLOCK, CEILINGS, KERNEL, OWN_CODE),
    command=Command(
        shell.kernel, _OTHERS, several=["name"], lists=["args", "block", "defines", "expect"],
        repeated=["defines", "expect"], reads=shell.files,
    ),
)  # fmt: skip
