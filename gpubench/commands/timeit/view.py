"""How a result of `timeit` is shown."""

from gpubench import units
from gpubench.commands.kernel.view import rate_fields, time_text
from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    host, wall = units.seconds(result["host_s"]), units.seconds(result["wall_s"])
    facts = [
        ("Device" if result["timed_by"] == "device" else "Until idle", time_text(result)),
        ("Host", f"{host} in each call, {wall} with the GPU's work"),
        *rate_fields(result),
        ("Card", parts.readings(result["telemetry"], clock_mhz=result["clock_mhz"], power_w=None)),
    ]
    title = f"{result['params']['name']} on {parts.device(result)}, unchecked"
    return [Heading(title), Fields(facts)]
