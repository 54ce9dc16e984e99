/* bandwidth: how fast a device streams through its own memory.
 *
 * Timed: `sweeps` passes of one operation over vectors of n floats.
 * Counted: each element of each vector once in a sweep, whether it is read or written.
 * Parameters: op, n, sweeps and budget_s, the time for tuning.
 */
#include "bench/elements.h"

static const char *const OPS[] = {
    [GB_READ] = "read",   [GB_WRITE] = "write", [GB_COPY] = "copy",
    [GB_TRIAD] = "triad", [GB_DOT] = "dot",
};

typedef struct {
    gb_elements elements;
    double budget_s;
} bandwidth;

static bool setup(gb_run *run, void *state) {
    bandwidth *self = state;
    gb_elements *elements = &self->elements;
    self->budget_s = gb_params_real(&run->params, "budget_s", 0.2);
    gb_device *device = &run->device;
    int op = gb_params_choice(&run->params, "op", OPS, GB_COUNT(OPS), GB_READ);
    GB_TRY(gb_elements_describe(run, (gb_vector_op)op, gb_device_is_gpu(device), elements));
    /* Odd, so that multiplying a checksum by it loses no bits. */
    elements->job.sweeps =
        (int)gb_min(gb_params_integer(&run->params, "sweeps", 1), UINT16_MAX) | 1;
    gb_record_set_integer(run->report, "params.sweeps", elements->job.sweeps);
    GB_TRY(gb_device_require(device, gb_elements_bytes(elements), 0));
    GB_TRY(gb_run_phase(run, "allocation") && gb_elements_allocate(elements, device->ops->alloc));
    gb_elements_declare(run, elements);
    return gb_run_phase(run, "initialisation") && gb_elements_initialise(elements);
}

static bool tune(gb_run *run, void *state) {
    bandwidth *self = state;
    return gb_elements_tune(run, &self->elements, self->budget_s);
}

const gb_benchmark GB_BANDWIDTH = {
    .name = "bandwidth",
    .state_bytes = sizeof(bandwidth),
    .setup = setup,
    .tune = tune,
    .poison = gb_elements_poison,
    .check = gb_elements_check,
};
