"""How a result of `explain` is shown."""

from gpubench import units
from gpubench.output import parts
from gpubench.output.page import Block, Heading, Sentence, joined
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    ceiling, params = result["ceiling"], result["params"]
    dtype = params.get("dtype") if isinstance(params.get("dtype"), str) else None
    figure = joined(
        result["tflops"]
        and joined(f"{result['tflops']:.4g} {units.rate_unit(dtype)}", dtype, separator=" in "),
        not result["tflops"] and result["gbps"] and f"{result['gbps']:.4g} GB/s",
    )
    blocks: list[Block] = [
        Heading(
            joined(
                figure or params.get("benchmark") or "Readings",
                result["device_name"],
                separator=" on ",
            )
        )
    ]
    if ceiling and ceiling["percent_of_rated"] and not result["ladder"]:
        share, rated = units.percent(ceiling["percent_of_rated"]), units.number(ceiling["rated"])
        blocks.append(Sentence(f"That is {share} of the rated {rated}."))
    return [*blocks, *parts.gap(result), parts.verdict(result)]
