"""How a result of `spec` is shown."""

from gpubench import units
from gpubench.output import charts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    columns = [result[f"{name}_tflops"] for name in ("cuda_core", "tensor_core", "sparse")]
    dtypes = [d for d in (*result["tflops"], "int32") if any(d in column for column in columns)]
    cells = (
        [units.number(c[d], 4) if c.get(d) else "?" * (d in c) for c in columns] for d in dtypes
    )
    rows = [[units.dtype_label(d), *row] for d, row in zip(dtypes, cells, strict=True)]
    tensor_mhz = result["tensor_clock_mhz"]
    clocks = joined(
        f"{result['boost_clock_mhz']:.0f} MHz boost",
        tensor_mhz and f"{tensor_mhz:.0f} MHz for tensor ratings other than fp64",
        result["laptop"] and "for one power setting; laptops vary widely",
    )
    facts = [
        ("Chip", f"compute capability {result['compute_capability']}, {result['sm_count']} SMs"),
        ("Clock", clocks),
        ("Memory", f"{result['memory_gb']:g} GB at {result['gbps']:g} GB/s"),
        ("Power", f"{result['power_w']:g} W"),
        ("Source", result["source"]),
    ]
    table = Table(["TFLOPS", "CUDA cores", "Tensor, dense", "Sparse headline"], rows)
    note = "The sparse headline needs two zeros in every four elements. Expect the dense figure."
    return [Heading(result["name"]), Fields(facts), table, *[Sentence(note)] * any(columns[2])]


def rating_bars(result: ResultDict) -> charts.Panels:
    dense, sparse = result["tflops"], result["sparse_tflops"]
    rated = {d: rate for d, rate in dense.items() if rate}
    bars = [
        charts.Bar(units.dtype_label(d), v, units.number(v), sparse.get(d))
        for d, v in rated.items()
    ]
    axis = "dense TFLOPS" + "; grey is the sparse headline" * bool(sparse)
    return charts.chart(result["name"], axis, bars)
