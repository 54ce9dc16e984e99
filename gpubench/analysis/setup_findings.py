"""Findings about how the libraries and the environment are set up."""

from gpubench.analysis.findings import FIXABLE, finding
from gpubench.schema import Finding, ResultDict, Values

# OpenBLAS's kernel sets that use none of a current CPU's wider vectors.
GENERIC_KERNELS = {
    *("unknown", "katmai", "prescott", "core2", "penryn", "dunnington", "nehalem", "atom"),
    *("opteron", "barcelona", "sandybridge", "armv8", "generic"),
}
AVX2_KERNELS = {"haswell", "zen"}
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")

# For each dtype: a variable that would replace its arithmetic, the finding, and the replacement.
PRECISION_VARIABLES = (
    ("fp32", "NVIDIA_TF32_OVERRIDE", "tf32_as_fp32", "TF32"),
    ("fp32", "CUBLAS_EMULATE_SINGLE_PRECISION", "emulation_refused", "an emulation"),
    ("fp64", "CUBLAS_EMULATE_DOUBLE_PRECISION", "emulation_refused", "an emulation"),
)


def for_blas(system: Values) -> list[Finding]:
    kernels = system["blas"]["kernels"] or ""
    has = system["cpu"]["vector_extensions"]
    widest = next((name for name in ("avx512f", "avx2", "sve") if name in has), None)
    if kernels.lower() in GENERIC_KERNELS and widest:
        code, kind = "generic_blas_kernels", "generic"
    elif kernels.lower() in AVX2_KERNELS and widest == "avx512f":
        code, kind = "narrow_blas_kernels", "AVX2"
    else:
        return []
    forced = "OPENBLAS_CORETYPE" in system["environment"]
    return [
        finding(
            code,
            f"OpenBLAS {system['blas']['version']} runs its {kind} {kernels} kernels on a CPU "
            f"with {widest}, so the CPU looks slower than it is.",
            "Unset OPENBLAS_CORETYPE." if forced else "Reinstall gpubench with a newer OpenBLAS.",
        )
    ]


def _for_threads(used: int, asked: int | None, system: Values) -> list[Finding]:
    usable = system["cpu"]["usable_cpus"]
    if asked and used < asked:
        limit = "this process may use" if used == usable else "this OpenBLAS supports"
        message = f"{asked} threads were asked for, but {limit} only {used}."
        return [finding("cpu_threads", message, f"Ask for {used} or fewer.")]
    if not asked and used < usable:
        causes = [name for name in THREAD_VARIABLES if name in system["environment"]]
        message = f"OpenBLAS ran on {used} of {usable} usable CPUs."
        advice = f"Unset {causes[0]}, or set threads." if causes else "Set threads to try more."
        return [finding("cpu_threads", message, advice)]
    return []


def for_matmul(result: ResultDict, system: Values, asked_threads: int | None) -> list[Finding]:
    params = result["params"]
    if result["device"] == "cpu":
        return for_blas(system) + _for_threads(params["threads"], asked_threads, system)
    found = [
        finding(
            code,
            f"{name} is set, which lets cuBLAS run {dtype} as {instead}. gpubench kept to true "
            f"{dtype}; other programs here may not.",
            f"Unset {name} before comparing {dtype} figures.",
            FIXABLE,
        )
        for dtype, name, code, instead in PRECISION_VARIABLES
        if dtype == params["dtype"] and system["environment"].get(name, "0") != "0"
    ]
    if params["data"] == "zeros":
        message = "Zeros draw less power, so they can run up to 20% faster than real data."
        found.append(finding("zero_data", message, "Quote figures from uniform or normal data."))
    return found
