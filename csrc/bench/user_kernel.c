/* user_kernel: a kernel that the user wrote.
 *
 * Timed: its launches, replayed from a graph. With `flush_bytes`, that much other memory is written
 * before each. The cost of timing a sample is measured and taken off.
 * Counted: what the parameters flops and bytes say.
 * Checked: by the caller, from the arrays of one clean launch, which is made first.
 * Parameters: cubin and parameters, as bytes; symbol; grid and block, of one to three integers;
 * shared_bytes; and arrays, with five integers for each: the offset of its pointer in `parameters`,
 * its size, its address on the host, its address on the GPU or 0, and 0 or a place on the host for
 * what it held at first. That is saved there, or with `restore`, put back from there.
 */
#include "device/module.h"
#include "measure/calibration.h"
#include "measure/sampler.h"

enum { OFFSET, BYTES, ON_HOST, ON_GPU, ORIGINAL, PER_ARRAY };

typedef struct {
    gb_module_launch launch;
    bool restores;
} user_kernel;

static bool enqueue(void *state, int64_t piece) {
    (void)piece;
    return gb_module_enqueue(&((const user_kernel *)state)->launch);
}

static bool read_axes(gb_run *run, const char *key, int64_t axes[3]) {
    gb_integers given = gb_params_integers(&run->params, key);
    for (int i = 0; i < 3; i++) {
        axes[i] = i < given.count ? given.values[i] : 1;
    }
    return given.count <= 3 ||
           GB_FAIL(&run->context, GB_ERROR_PARAMETER, "%s has over three axes", key);
}

static bool load(gb_run *run, gb_module_launch *launch) {
    gb_bytes cubin = gb_params_bytes(&run->params, "cubin");
    gb_bytes parameters = gb_params_bytes(&run->params, "parameters");
    if (!cubin.data || !parameters.data) {
        return GB_FAIL(&run->context, GB_ERROR_PARAMETER,
                       "a kernel needs its cubin and its parameters");
    }
    *launch = (gb_module_launch){
        .device = &run->device,
        .shared_bytes = gb_params_integer(&run->params, "shared_bytes", 0),
        .parameter_bytes = (size_t)parameters.count,
        .parameters = gb_context_alloc(&run->context, parameters.count, 1),
    };
    GB_TRY(launch->parameters && read_axes(run, "grid", launch->grid) &&
           read_axes(run, "block", launch->block));
    memcpy(launch->parameters, parameters.data, launch->parameter_bytes);
    return gb_module_load(launch, cubin.data, gb_params_text(&run->params, "symbol", "")) &&
           gb_module_prepare(launch, run->report);
}

/* Copies the host's arrays in before the clean launch, or all the arrays out after it. */
static bool move_arrays(gb_run *run, const user_kernel *self, gb_integers arrays, bool inward) {
    gb_device *device = &run->device;
    for (int64_t at = 0; at < arrays.count; at += PER_ARRAY) {
        const int64_t *array = arrays.values + at;
        char *slot = (char *)self->launch.parameters + array[OFFSET];
        void *host = NULL;
        void *memory = NULL;
        memcpy((void *)&host, &array[ON_HOST], sizeof host);
        if (inward && !array[ON_GPU]) {
            GB_TRY(gb_run_phase(run, "allocation") &&
                   device->ops->alloc(device, gb_max(array[BYTES], 1), &memory) &&
                   gb_run_phase(run, "copy_in") &&
                   device->ops->upload(device, memory, host, array[BYTES]));
            memcpy(slot, (const void *)&memory, sizeof memory);
        } else if (inward && array[ORIGINAL]) {
            memcpy((void *)&host, &array[ORIGINAL], sizeof host);
            memcpy((void *)&memory, slot, sizeof memory);
            GB_TRY(self->restores ? device->ops->upload(device, memory, host, array[BYTES])
                                  : device->ops->download(device, host, memory, array[BYTES]));
        } else if (!inward && host) {
            memcpy((void *)&memory, slot, sizeof memory);
            GB_TRY(gb_run_phase(run, "copy_out") &&
                   device->ops->download(device, host, memory, array[BYTES]));
        }
    }
    return true;
}

static bool setup(gb_run *run, void *state) {
    user_kernel *self = state;
    gb_integers arrays = gb_params_integers(&run->params, "arrays");
    if (arrays.count % PER_ARRAY != 0) {
        return GB_FAIL(&run->context, GB_ERROR_PARAMETER, "arrays has %d integers for each",
                       PER_ARRAY);
    }
    self->restores = gb_params_flag(&run->params, "restore", false);
    run->job.flush_bytes = gb_params_integer(&run->params, "flush_bytes", 0);
    double needed = (double)run->job.flush_bytes;
    for (int64_t at = 0; at < arrays.count; at += PER_ARRAY) {
        needed += arrays.values[at + ON_GPU] ? 0 : (double)arrays.values[at + BYTES];
    }
    run->flops = gb_params_real(&run->params, "flops", NAN);
    run->bytes = gb_params_real(&run->params, "bytes", NAN);
    /* With `arrays` misspelt, the launch would get null pointers and spoil the CUDA context. */
    GB_TRY(load(run, &self->launch) && gb_params_require_read(&run->params, "user_kernel") &&
           gb_device_require(&run->device, needed, 0));
    GB_CUDA(&run->context, cudaDeviceSynchronize()); /* other libraries may still be writing */
    GB_TRY(move_arrays(run, self, arrays, true) && gb_run_phase(run, "first_call") &&
           enqueue(self, 0) && move_arrays(run, self, arrays, false));

    run->job.enqueue = enqueue;
    return gb_sampler_allocate_flush(run) && gb_calibration_lone_launch(run, &run->job.overhead_s);
}

const gb_benchmark GB_USER_KERNEL = {
    .name = "user_kernel",
    .state_bytes = sizeof(user_kernel),
    .needs_gpu = true,
    .sampling = GB_SAMPLE_UNTIL_STABLE,
    .setup = setup,
};
