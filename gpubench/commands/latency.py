"""latency: the fixed costs of using a GPU."""

from gpubench.core import units
from gpubench.core.kinds import Gpu, Kind, Reps, checked
from gpubench.judge import figures
from gpubench.measure.overheads import measure_latencies
from gpubench.measure.runner import running
from gpubench.report import charts
from gpubench.report.parts import TIME, Column, View, label
from gpubench.report.result import Result


@checked
def latency(*, device: Gpu = "gpu", reps: Reps = 20) -> Result:
    """Measure the fixed costs: launches, graphs, allocation, and starting CUDA.

    Args:
        reps: how many samples to take for each row. CUDA is started once, in a new process.
    """
    with running("latency", device, needs_gpu=True) as runner:
        rows = measure_latencies(runner, reps)
    return runner.gather("latency", {"reps": reps}, rows)


_COLUMNS = [Column("Step", label), TIME, Column("Minimum", "min_s", units.seconds)]
KIND = Kind(
    latency,
    View("Fixed costs of {device}", _COLUMNS),
    [charts.bars("Fixed costs", "latency", log=True)],
    needs="results",
    row_needs="samples_s params.op",
    job=("op", "size"),
    chooses=lambda result: True,
    figures=figures.latency,
)
