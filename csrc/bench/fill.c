/* fill: sets n floats to one value, to show what a launch's geometry is worth.
 *
 * Timed: one fill. With `flush_bytes`, that much other memory is written first, untimed.
 * Counted: 4 n bytes.
 * Parameters: n; block_size, for one float a thread in place of the tuned kernel; flush_bytes.
 */
#include "bench/elements.h"

static const double TUNING_S = 0.1;

typedef struct {
    gb_elements elements;
    void *other;
    int64_t other_bytes;
} fill;

static bool flush_cache(void *state) {
    const fill *self = state;
    gb_device *device = self->elements.device;
    return device->ops->set(device, self->other, 1, self->other_bytes);
}

static bool setup(gb_run *run, void *state) {
    fill *self = state;
    gb_elements *elements = &self->elements;
    gb_device *device = &run->device;
    GB_TRY(gb_elements_describe(run, GB_FILL, gb_device_is_gpu(device), elements));
    int block_size = gb_params_int(&run->params, "block_size", 0);
    if (block_size > 0) {
        elements->geometry = (gb_geometry){.threads = block_size};
    }
    self->other_bytes = gb_params_integer(&run->params, "flush_bytes", 0);
    GB_TRY(gb_device_require(device, gb_elements_bytes(elements) + (double)self->other_bytes, 0));
    GB_TRY(gb_run_phase(run, "allocation") && gb_elements_allocate(elements, device->ops->alloc));
    GB_TRY(!self->other_bytes || device->ops->alloc(device, self->other_bytes, &self->other));
    gb_elements_declare(run, elements);
    run->job.reset = self->other ? flush_cache : NULL;
    return gb_run_phase(run, "initialisation") && gb_elements_initialise(elements);
}

static bool tune(gb_run *run, void *state) {
    gb_elements *elements = state;
    gb_elements_report(run, elements);
    return elements->geometry.quads == 0 || gb_elements_tune(run, elements, TUNING_S);
}

const gb_benchmark GB_FILL_BENCHMARK = {
    .name = "fill",
    .state_bytes = sizeof(fill),
    .setup = setup,
    .tune = tune,
    .poison = gb_elements_poison,
    .check = gb_elements_check,
};
