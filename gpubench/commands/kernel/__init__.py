"""kernel: compile and time the user's own CUDA C++."""

from gpubench.commands.kernel import shell, view
from gpubench.commands.kernel.run import kernel as kernel
from gpubench.kinds import Command, Kind
from gpubench.output import charts

KIND = Kind(
    "kernel",
    run=kernel,
    view=view.blocks,
    plots=(
        view.variant_bars,
        charts.samples,
    ),
    command=Command(function=shell.kernel, several=("name",), lists=("args", "block", "defines")),
)
