"""How a result of `monitor` is shown."""

from gpubench import units
from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    telemetry = result["telemetry"] or {}
    energy_j, status = telemetry.get("energy_j"), result.get("exit_status")
    facts = [
        ("Time", units.seconds(result["elapsed_s"])),
        (
            "Busy",
            None if result["busy_percent"] is None else f"{result['busy_percent']:.0f}% of it",
        ),
        ("Card", parts.readings(telemetry)),
        ("Energy", energy_j and f"{units.number(energy_j / 3600)} Wh"),
        ("Command", None if status is None else f"ended with status {status}"),
    ]
    return [Heading(f"Your work on {parts.device(result)}"), Fields(facts), parts.verdict(result)]
