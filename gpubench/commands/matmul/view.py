"""How a result of `matmul` is shown."""

from gpubench import units
from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading, joined
from gpubench.schema import ResultDict, Values


def _ceiling(ceiling: Values | None) -> str | None:
    if not ceiling:
        return None
    return joined(
        ceiling["at_clock"]
        and f"{units.percent(ceiling['percent_at_clock'])} of {units.number(ceiling['at_clock'])} "
        "at that clock",
        f"{units.percent(ceiling['percent_of_rated'])} of the rated "
        f"{units.number(ceiling['rated'])}",
    )


def blocks(result: ResultDict) -> list[Block]:
    params, algorithm, check = result["params"], result["algorithm"], result["check"]
    on_gpu = result["device"] != "cpu"
    cores = "tensor cores" if algorithm["tensor_cores"] else "CUDA cores"
    timed = algorithm["candidates_timed"]
    return [
        Heading(f"matmul {parts.shape(params)} in {params['dtype']} on {parts.device(result)}"),
        Fields(
            [
                (
                    "Rate",
                    joined(
                        f"{units.number(result['tflops'])} {units.rate_unit(params['dtype'])}",
                        result["clock_mhz"] and f"at {result['clock_mhz']:.0f} MHz",
                        separator=" ",
                    ),
                ),
                ("Ceiling", _ceiling(result["ceiling"])),
                (
                    "Time",
                    joined(
                        f"{units.seconds(result['median_s'])} median of {params['reps']}",
                        result["stdev_s"] and f"stdev {units.seconds(result['stdev_s'])}",
                        f"{units.seconds(result['total_s'])} in all",
                    ),
                ),
                (
                    "Ran as",
                    joined(
                        f"layout {params['layout']}",
                        cores if on_gpu else f"{params['threads']} threads",
                        f"{params['data']} data",
                        params["fast_accum"] and "fast accumulation",
                        timed and f"best of {timed} candidates",
                    ),
                ),
                ("Kernel", algorithm["name"]),
                ("Check", f"passed: error {check['error']:.2g}, allowed {check['tolerance']:.2g}"),
                ("No GPU", result["device_reason"]),
            ]
        ),
    ]
