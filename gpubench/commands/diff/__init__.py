"""diff: what got faster or slower between two results, and what else changed."""

from gpubench import arguments
from gpubench.arguments import Count
from gpubench.commands.diff import pairs, view
from gpubench.kinds import Kind
from gpubench.result import Result, new_result
from gpubench.schema import AMOUNT, Spec
from gpubench.storage import reader


def diff(old: reader.Source, new: reader.Source, *, threshold: Count = "5%") -> Result:
    """Pair the like measurements of two results, and call each faster, slower or the same.

    Args:
        old: the earlier result, or its .json file.
        new: the later one.
        threshold: the least change that counts, as 5%, 5 or 0.05. It must also exceed the noise.
    """
    share = arguments.share("threshold", threshold)
    results = reader.obtain(old), reader.obtain(new)
    before, after = map(pairs.measurements, results)
    rows = [
        new_result("diff", row["params"], label=label, **pairs.compare(row, after[key][1], share))
        for key, (label, row) in before.items()
        if key in after
    ]
    return new_result(
        "diff",
        {"threshold": share},
        results=rows,
        regression=any(pair["change"] == "slower" for pair in rows),
        changes=pairs.changes(*results),
        only_in_old=[label for key, (label, _) in before.items() if key not in after],
        only_in_new=[label for key, (label, _) in after.items() if key not in before],
    )


_PAIR: Spec = {"label figure change": str, "old new ratio uncertainty?": AMOUNT}
_PAIR["old_clock_mhz? new_clock_mhz?"] = AMOUNT
KIND = Kind(
    "diff", run=diff, view=view.blocks, plots=(view.ratio_bars,), row=_PAIR,
    keys={"results": [_PAIR], "params": {"threshold": AMOUNT}, "only_in_old only_in_new": [str]}
    | {"changes": [{"what": str, "old? new?": object}]},
)  # fmt: skip
