"""How a result of `timeit` is shown."""

from gpubench import units
from gpubench.commands.kernel.view import rate_fields, time_text
from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    facts = [
        ("Device" if result["timed_by"] == "device" else "Until idle", time_text(result)),
        (
            "Host",
            f"{units.seconds(result['host_s'])} in each call, {units.seconds(result['wall_s'])} "
            "with the GPU's work",
        ),
        *rate_fields(result),
        (
            "Card",
            parts.readings(
                (result["telemetry"] or {}) | {"clock_mhz": result["clock_mhz"], "power_w": None}
            ),
        ),
    ]
    return [
        Heading(f"{result['params']['name']} on {parts.device(result)}, unchecked"),
        Fields(facts),
    ]
