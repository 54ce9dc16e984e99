/* fill: sets n floats to one value, to show what a launch's geometry is worth.
 *
 * Timed: one fill. With `flush_bytes`, that much other memory is written first, untimed.
 * Counted: 4 n bytes.
 * Parameters: n; block_size, for one float a thread in place of the tuned kernel; flush_bytes.
 */
#include "bench/elements.h"
#include "measure/sampler.h"

static const double TUNING_S = 0.1;

static bool setup(gb_run *run, void *state) {
    gb_elements *elements = state;
    gb_device *device = &run->device;
    GB_TRY(gb_elements_describe(run, GB_FILL, gb_device_is_gpu(device), elements));
    int block_size = gb_params_int(&run->params, "block_size", 0);
    if (block_size > 0) {
        elements->geometry = (gb_geometry){.threads = block_size};
    }
    run->job.flush_bytes = gb_params_integer(&run->params, "flush_bytes", 0);
    double needed = gb_elements_bytes(elements) + (double)run->job.flush_bytes;
    GB_TRY(gb_device_require(device, needed, 0));
    GB_TRY(gb_run_phase(run, "allocation") && gb_elements_allocate(elements, device->ops->alloc));
    GB_TRY(gb_sampler_allocate_flush(run));
    gb_elements_declare(run, elements);
    return gb_run_phase(run, "initialisation") && gb_elements_initialise(elements);
}

static bool tune(gb_run *run, void *state) {
    gb_elements *elements = state;
    gb_elements_report(run, elements);
    return elements->geometry.quads == 0 || gb_elements_tune(run, elements, TUNING_S);
}

const gb_benchmark GB_FILL_BENCHMARK = {
    .name = "fill",
    .state_bytes = sizeof(gb_elements),
    .setup = setup,
    .tune = tune,
    .poison = gb_elements_poison,
    .check = gb_elements_check,
};
