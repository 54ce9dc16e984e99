"""monitor: the readings and findings of sustain, for the user's own work."""

from gpubench.commands.monitor import shell, view
from gpubench.commands.monitor.watch import monitor as monitor
from gpubench.commands.sustain.view import timeline
from gpubench.kinds import Command, Kind

KIND = Kind(
    "monitor",
    run=monitor,
    view=view.blocks,
    plots=(timeline,),
    command=Command(function=shell.monitor, lists=("command",)),
)
