/* peak_tensor: the tensor cores' rate.
 *
 * Timed: one kernel of matrix instructions on random operands, a few milliseconds long.
 * Counted: 2 m n k operations for each instruction.
 * Checked: every thread's total, which grows with each instruction, against float64 dot products.
 * Parameters: dtype.
 */
#include "device/gpu.h"
#include "kernels/tensor.h"
#include "measure/sampler.h"

#include <stdio.h>

enum { OPERAND_BYTES = (GB_TENSOR_A_ROWS + GB_TENSOR_B_ROWS) * GB_TENSOR_ROW_BYTES };

typedef struct {
    int capability;
    const char *name;
} instruction;

/* For each dtype: its mma.sync instructions, newest first; wgmma; and what a pass's rounding can
 * reach. Leaving out one instruction of a pass makes an error of 0.1 or more. */
static const struct {
    instruction mma[2];
    const char *wgmma;
    double tolerance;
} KINDS[GB_DTYPE_COUNT] = {
    [GB_DTYPE_FP64] = {{{90, "mma.sync m16n8k8"}, {80, "mma.sync m8n8k4"}}, NULL, 1e-10},
    [GB_DTYPE_TF32] = {{{80, "mma.sync m16n8k8"}}, "wgmma m64n256k8", 1e-4},
    [GB_DTYPE_FP16] = {{{80, "mma.sync m16n8k16"}, {75, "mma.sync m16n8k8"}},
                       "wgmma m64n256k16",
                       1e-4},
    [GB_DTYPE_FP16_ACC16] = {{{80, "mma.sync m16n8k16"}, {75, "mma.sync m16n8k8"}},
                             "wgmma m64n256k16",
                             0.04},
    [GB_DTYPE_BF16] = {{{80, "mma.sync m16n8k16"}}, "wgmma m64n256k16", 1e-4},
    [GB_DTYPE_FP8] = {{{CUDART_VERSION >= 12040 ? 89 : INT32_MAX, "mma.sync m16n8k32"}},
                      "wgmma m64n256k32",
                      0.02},
    [GB_DTYPE_INT8] = {{{80, "mma.sync m16n8k32"}, {75, "mma.sync m8n8k16"}},
                       "wgmma m64n256k32",
                       0},
};

typedef struct {
    gb_device *device;
    gb_tensor_loop loop;
    bool wgmma;
    char *operands; /* the host's copy */
    int64_t threads, totals_bytes;
} peak_tensor;

static bool enqueue(void *state, int64_t piece) {
    (void)piece;
    const peak_tensor *self = state;
    cudaStream_t stream = self->device->stream;
    GB_TRY(!self->wgmma || self->device->ops->set(self->device, self->loop.tickets, 0, 4));
    GB_CUDA(self->device->context, self->wgmma ? gb_launch_wgmma(stream, &self->loop)
                                               : gb_launch_mma(stream, &self->loop));
    return true;
}

static bool choose_instruction(gb_run *run, peak_tensor *self) {
    gb_dtype dtype = self->loop.dtype = gb_dtype_find(gb_params_text(&run->params, "dtype", ""));
    gb_code code = {0};
    if (dtype == GB_DTYPE_COUNT) {
        return GB_FAIL(&run->context, GB_ERROR_PARAMETER, "tensor cores have no such dtype");
    }
    GB_TRY(gb_gpu_probe_code(&run->device, &code));
    self->wgmma = code.wgmma && KINDS[dtype].wgmma;
    const instruction *mma = KINDS[dtype].mma;
    mma += code.capability < mma->capability;
    if (!self->wgmma && (!mma->name || code.capability < mma->capability)) {
        return GB_FAIL(&run->context, GB_ERROR_UNSUPPORTED,
                       "gpubench has no %s tensor-core loop in its code for compute capability "
                       "%d.%d; see the gemm row",
                       GB_DTYPES[dtype].name, code.capability / 10, code.capability % 10);
    }
    /* Hopper and data-centre Blackwell reach their rate only with instructions of their own, and
     * code for an older GPU may use a smaller shape than the card's. */
    int family = run->device.capability / 10;
    bool has_own = family >= 9 && family != 12 && dtype != GB_DTYPE_FP64;
    bool older = mma != KINDS[dtype].mma && run->device.capability >= KINDS[dtype].mma->capability;
    gb_record_set_flag(run->report, "lower_bound", !self->wgmma && (has_own || older));
    gb_record_set_text(run->report, "algorithm.name", self->wgmma ? KINDS[dtype].wgmma : mma->name);
    return true;
}

static void make_operands(gb_dtype dtype, char *operands) {
    gb_format format = GB_DTYPES[dtype].input;
    int64_t element_bytes = gb_format_bytes(format);
    for (int64_t i = 0; i < OPERAND_BYTES / element_bytes; i++) {
        double value = gb_random_value((gb_source){GB_UNIFORM, 0}, format, i);
        value = copysign(fmax(fabs(value), GB_FORMATS[format].smallest), value); /* never zero */
        if (dtype == GB_DTYPE_TF32) { /* fp16 has the same 10 bits of fraction */
            value = gb_minifloat_decode(gb_minifloat_encode(value, 5, 10), 5, 10, 0x7c00);
        }
        gb_format_store(format, operands + i * element_bytes, value);
    }
}

static bool setup(gb_run *run, void *state) {
    peak_tensor *self = state;
    gb_device *device = self->device = &run->device;
    gb_tensor_loop *loop = &self->loop;
    GB_TRY(choose_instruction(run, self) && gb_run_phase(run, "allocation"));
    loop->blocks = device->sm_count;
    self->threads = (int64_t)loop->blocks * GB_TENSOR_THREADS;
    self->totals_bytes = self->threads * (int64_t)sizeof *loop->totals;
    self->operands = gb_context_alloc(&run->context, OPERAND_BYTES, 1);
    void *memory = NULL;
    GB_TRY(self->operands &&
           device->ops->alloc(device, OPERAND_BYTES + self->totals_bytes + 4, &memory));
    loop->operands = memory;
    loop->totals = (gb_tensor_total *)((char *)memory + OPERAND_BYTES);
    loop->tickets = (unsigned *)(loop->totals + self->threads);
    make_operands(loop->dtype, self->operands);
    run->job.enqueue = enqueue;
    GB_TRY(device->ops->upload(device, memory, self->operands, OPERAND_BYTES) &&
           gb_sampler_fit_passes(run, &loop->passes));

    int64_t k = GB_TENSOR_ROW_BYTES / gb_format_bytes(GB_DTYPES[loop->dtype].input);
    int64_t warp_elements = 16LL * (self->wgmma ? GB_TENSOR_B_ROWS : 8 * GB_TENSOR_TILES);
    int64_t warps = self->threads / 32;
    run->flops =
        2.0 * (double)(warps * warp_elements * k) * gb_tensor_repeats(loop->dtype) * loop->passes;
    return true;
}

static bool poison(gb_run *run, void *state) {
    const peak_tensor *self = state;
    return gb_device_poison(&run->device, self->loop.totals, self->totals_bytes);
}

static double dot(const peak_tensor *self, int64_t a_row, int64_t b_row) {
    gb_format format = GB_DTYPES[self->loop.dtype].input;
    const char *a = self->operands + a_row * GB_TENSOR_ROW_BYTES;
    const char *b = self->operands + (GB_TENSOR_A_ROWS + b_row) * GB_TENSOR_ROW_BYTES;
    double sum = 0;
    for (int64_t at = 0; at < GB_TENSOR_ROW_BYTES; at += gb_format_bytes(format)) {
        sum += gb_format_load(format, a + at) * gb_format_load(format, b + at);
    }
    return sum;
}

static bool check(gb_run *run, void *state, gb_check *outcome) {
    const peak_tensor *self = state;
    gb_tensor_total *totals = gb_context_alloc(&run->context, self->threads, sizeof *totals);
    GB_TRY(totals &&
           run->device.ops->download(&run->device, totals, self->loop.totals, self->totals_bytes));
    outcome->tolerance = KINDS[self->loop.dtype].tolerance;
    for (int thread = 0; thread < GB_TENSOR_GROUP; thread++) {
        double expected = 0;
        double squares = 0;
        for (int tile = 0; tile < GB_TENSOR_TILES; tile++) {
            double element = dot(self, gb_tensor_row(thread), 8 * tile + gb_tensor_column(thread));
            expected += element;
            squares += element * element;
        }
        int64_t passes = 0;
        for (int64_t i = thread; i < self->threads; i += GB_TENSOR_GROUP) {
            double products = gb_tensor_repeats(self->loop.dtype) * (double)totals[i].passes;
            gb_check_note(outcome, fabs(totals[i].sum / products - expected) / sqrt(squares));
            passes += totals[i].passes;
        }
        gb_check_note(outcome, passes != self->loop.passes * self->threads / GB_TENSOR_GROUP);
    }
    (void)snprintf(outcome->where, sizeof outcome->where,
                   "in a thread's total; suspect the compiler, an overclock or the hardware");
    return true;
}

const gb_benchmark GB_PEAK_TENSOR = {
    .name = "peak_tensor",
    .state_bytes = sizeof(peak_tensor),
    .needs_gpu = true,
    .setup = setup,
    .poison = poison,
    .check = check,
};
