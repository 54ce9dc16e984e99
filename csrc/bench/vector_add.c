/* vector_add: every step of a small program that adds two vectors, which start and end on the host.
 *
 * Timed: the kernel, in samples. The other steps happen once, as in a program, and are reported as
 * the phases allocation, initialisation, copy_in, copy_out and freeing.
 * Counted: 12 n bytes, and 2 work - 1 operations for each element.
 * Parameters: n, work, memory, and transfers, which also times warm copies as "transfer_s".
 */
#include "bench/elements.h"
#include "device/gpu.h"
#include "measure/sampler.h"

typedef enum { PAGEABLE, PINNED, MANAGED } memory_kind;

static const char *const MEMORY_KINDS[] = {"pageable", "pinned", "managed"};
static gb_allocator *const ALLOCATORS[] = {gb_device_alloc_host, gb_gpu_alloc_pinned,
                                           gb_gpu_alloc_managed};

enum { MAX_WORK = 1 << 17, TRANSFER_TRIES = 3 };

typedef struct {
    gb_elements kernel; /* where it runs */
    gb_elements host;
    memory_kind memory;
    bool times_transfers;
    int before_arrays, after_arrays; /* marks in the context */
} vector_add;

static bool has_copies(const vector_add *self) {
    return self->kernel.on_gpu && self->memory != MANAGED;
}

/* Pieces 0 and 1 bring a and b in, and piece 2 takes c out. */
static bool move_vector(void *state, int64_t which) {
    const vector_add *self = state;
    gb_device *device = self->kernel.device;
    const gb_vectors *far = &self->kernel.job;
    const gb_vectors *near = &self->host.job;
    return which == 2 ? gb_gpu_copy(device, near->c, far->c, 4 * far->count, cudaMemcpyDeviceToHost)
                      : gb_gpu_copy(device, which ? far->b : far->a, which ? near->b : near->a,
                                    4 * far->count, cudaMemcpyHostToDevice);
}

static bool require_memory(gb_run *run, const vector_add *self) {
    double bytes = gb_elements_bytes(&self->kernel);
    double free_bytes = 0;
    GB_TRY(run->device.ops->free_bytes(&run->device, &free_bytes));
    if (self->memory == MANAGED && bytes > free_bytes / 2) {
        return GB_FAIL(&run->context, GB_ERROR_MEMORY,
                       "managed memory can hang a GPU that runs out, so it is limited to half of "
                       "what is free: it needs %.4g GB, %.4g GB free; use a smaller n",
                       bytes / 1e9, free_bytes / 1e9);
    }
    return gb_device_require(&run->device, bytes, self->kernel.on_gpu ? bytes : 0);
}

static bool allocate(gb_run *run, vector_add *self) {
    self->before_arrays = run->context.resource_count;
    GB_TRY(gb_run_phase(run, "allocation") &&
           gb_elements_allocate(&self->host, ALLOCATORS[self->memory]));
    self->kernel.job = self->host.job;
    GB_TRY(!has_copies(self) || gb_elements_allocate(&self->kernel, run->device.ops->alloc));
    self->after_arrays = run->context.resource_count;
    return true;
}

static bool setup(gb_run *run, void *state) {
    vector_add *self = state;
    bool on_gpu = gb_device_is_gpu(&run->device);
    int memory = gb_params_choice(&run->params, "memory", MEMORY_KINDS, GB_COUNT(MEMORY_KINDS), 0);
    self->times_transfers = gb_params_flag(&run->params, "transfers", false);
    self->memory = on_gpu ? (memory_kind)memory : PAGEABLE;
    GB_TRY(gb_elements_describe(run, GB_ADD, on_gpu, &self->kernel) &&
           gb_elements_describe(run, GB_ADD, false, &self->host));
    self->host.job.work =
        (int)gb_max(gb_min(gb_params_integer(&run->params, "work", 1), MAX_WORK), 1);
    GB_TRY(require_memory(run, self) && gb_device_pool(&run->device) && allocate(run, self));
    gb_elements_declare(run, &self->kernel);
    gb_elements_report(run, &self->kernel);
    GB_TRY(gb_run_phase(run, "initialisation") && gb_elements_initialise(&self->host));
    if (!on_gpu) {
        return true;
    }
    /* Managed pages move when the first kernel touches them. */
    return gb_run_phase(run, "copy_in") &&
           (has_copies(self) ? move_vector(self, 0) && move_vector(self, 1)
                             : gb_elements_run(&self->kernel));
}

static bool touch_result(gb_run *run, const vector_add *self) {
    gb_elements reader = self->host;
    reader.job = (gb_vectors){
        .op = GB_READ, .count = reader.job.count, .a = reader.job.c, .work = 1, .sweeps = 1};
    reader.job.sums = gb_context_alloc(&run->context, GB_VECTOR_SUMS, sizeof *reader.job.sums);
    return reader.job.sums && gb_elements_run(&reader);
}

/* What is checked is what came back to the host. */
static bool check(gb_run *run, void *state, gb_check *outcome) {
    vector_add *self = state;
    if (self->kernel.on_gpu) {
        GB_TRY(gb_run_phase(run, "copy_out") &&
               (has_copies(self) ? move_vector(self, 2) : touch_result(run, self)));
    }
    return gb_run_phase(run, "check") && gb_elements_check(run, &self->host, outcome);
}

static bool time_transfers(gb_run *run, vector_add *self) {
    gb_job job = {.state = self, .enqueue = move_vector, .pieces = 3, .timing = GB_TIME_HOST};
    double least_s = INFINITY;
    GB_TRY(gb_run_phase(run, "transfer_test"));
    for (int i = 0; i < TRANSFER_TRIES; i++) {
        double transfer_s = 0;
        GB_TRY(gb_sampler_once(run, &job, &transfer_s));
        least_s = fmin(least_s, transfer_s);
    }
    gb_record_set_real(run->report, "transfer_s", least_s);
    return true;
}

/* The arrays' release is timed apart from the harness's own. */
static bool finish(gb_run *run, void *state) {
    vector_add *self = state;
    bool wanted = has_copies(self) && self->times_transfers;
    GB_TRY((!wanted || time_transfers(run, self)) && gb_run_phase(run, "release"));
    gb_context_release(&run->context, self->after_arrays);
    GB_TRY(gb_run_phase(run, "freeing"));
    gb_context_release(&run->context, self->before_arrays);
    return gb_run_phase(run, "release");
}

const gb_benchmark GB_VECTOR_ADD = {
    .name = "vector_add",
    .state_bytes = sizeof(vector_add),
    .setup = setup,
    .poison = gb_elements_poison,
    .check = check,
    .finish = finish,
};
