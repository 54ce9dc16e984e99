"""How a result of `spec` is shown."""

from gpubench import units
from gpubench.output import charts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    columns = [result[f"{name}_tflops"] for name in ("cuda_core", "tensor_core", "sparse")]
    dtypes = [d for d in (*result["tflops"], "int32") if any(d in column for column in columns)]
    rows = [
        [
            dtype,
            *(units.number(c[dtype], 4) if c.get(dtype) else "?" * (dtype in c) for c in columns),
        ]
        for dtype in dtypes
    ]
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
    blocks: list[Block] = [
        Heading(result["name"]),
        Fields(facts),
        Table(["TFLOPS", "CUDA cores", "Tensor, dense", "Sparse headline"], rows),
    ]
    if result["sparse_tflops"]:
        note = (
            "The sparse headline needs two zeros in every four elements. Expect the dense figure."
        )
        blocks.append(Sentence(note))
    return blocks


def rating_bars(result: ResultDict) -> charts.Panels:
    sparse = result["sparse_tflops"]
    bars = [
        charts.Bar(d, rate, units.number(rate), sparse.get(d))
        for d, rate in result["tflops"].items()
        if rate
    ]
    return charts.chart(
        result["name"], "dense TFLOPS" + "; grey is the sparse headline" * bool(sparse), bars
    )
