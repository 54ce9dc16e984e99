/* allocations: what cudaMalloc and cudaFree cost.
 *
 * Timed: one of the two, on the host's clock. The other happens between the samples.
 * Checked: every sample made its call, and a block of that size holds what is written to it.
 * Parameters: op (allocation or release) and n, the size in floats.
 */
#include "bench/elements.h"
#include "device/gpu.h"

typedef struct {
    gb_elements block;
    bool times_release;
    int64_t calls;
} allocations;

static void release_block(void *state) {
    if (((allocations *)state)->block.job.c &&
        cudaFree(((allocations *)state)->block.job.c) != cudaSuccess) {
        (void)cudaGetLastError();
    }
}

static bool hold(allocations *self, bool wanted) {
    gb_context *context = self->block.device->context;
    void *memory = self->block.job.c;
    if (wanted && !memory) {
        GB_CUDA(context, cudaMalloc(&memory, 4 * (size_t)self->block.job.count));
        self->block.job.c = memory;
    } else if (!wanted && memory) {
        self->block.job.c = NULL;
        GB_CUDA(context, cudaFree(memory));
    }
    return true;
}

static bool enqueue(void *state, int64_t piece) {
    (void)piece;
    allocations *self = state;
    self->calls += self->times_release == (self->block.job.c != NULL);
    return hold(self, !self->times_release);
}

static bool reset(void *state) { return hold(state, ((allocations *)state)->times_release); }

static bool setup(gb_run *run, void *state) {
    allocations *self = state;
    static const char *const OPS[] = {"allocation", "release"};
    self->times_release = gb_params_choice(&run->params, "op", OPS, GB_COUNT(OPS), 0) == 1;
    run->job = (gb_job){
        .state = self, .enqueue = enqueue, .pieces = 1, .reset = reset, .timing = GB_TIME_HOST};
    return gb_elements_describe(run, GB_WRITE, true, &self->block) &&
           gb_device_require(&run->device, gb_elements_bytes(&self->block), 0) &&
           gb_context_own(&run->context, release_block, self);
}

static bool poison(gb_run *run, void *state) {
    (void)run;
    ((allocations *)state)->calls = 0;
    return true;
}

static bool check(gb_run *run, void *state, gb_check *outcome) {
    allocations *self = state;
    outcome->error = fabs((double)(self->calls - run->sampling.reps));
    return hold(self, true) && gb_elements_run(&self->block) &&
           gb_elements_check(run, &self->block, outcome);
}

const gb_benchmark GB_ALLOCATIONS = {
    .name = "allocations",
    .state_bytes = sizeof(allocations),
    .needs_gpu = true,
    .setup = setup,
    .poison = poison,
    .check = check,
};
