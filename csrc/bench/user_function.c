/* user_function: a function of the caller's that launches work on the GPU.
 *
 * Timed: the work on the stream, which is held back until the calls have been made, so that the
 * gaps between launches stay out. If some of the work is not on that stream, the time is the
 * host's, until the whole GPU is idle.
 * Counted: what the parameters flops and bytes say. Nothing is checked.
 * Parameters: stream, a handle; 0 is the default stream.
 */
#include "device/gpu.h"
#include "measure/calibration.h"

static bool call(void *state, int64_t piece) {
    (void)piece;
    gb_context *context = &(*(gb_run **)state)->context;
    return context->call(context->watcher) || GB_FAIL(context, GB_ERROR_INTERRUPTED, "it raised");
}

static bool wait_for_all_streams(gb_device *device) {
    GB_CUDA(device->context, cudaDeviceSynchronize());
    return true;
}

typedef struct {
    gb_run *run;
    gb_device_ops ops;
} user_function;

static bool setup(gb_run *run, void *state) {
    user_function *self = state;
    if (!run->context.call) {
        return GB_FAIL(&run->context, GB_ERROR_ARGUMENT, "there is no function to call");
    }
    *self = (user_function){run, *run->device.ops};
    self->ops.wait = wait_for_all_streams;
    run->device.ops = &self->ops;
    int64_t handle = gb_params_integer(&run->params, "stream", 0);
    handle = handle ? handle : 1; /* cudaStreamLegacy: the same stream, but not NULL */
    memcpy((void *)&run->device.stream, &handle, sizeof handle);
    run->job.enqueue = call;
    run->job.timing = GB_TIME_STREAM;
    run->flops = gb_params_real(&run->params, "flops", NAN);
    run->bytes = gb_params_real(&run->params, "bytes", NAN);

    gb_call_profile profile = {0};
    GB_TRY(gb_calibration_profile_calls(run, &profile));
    run->job.timing = profile.elsewhere ? GB_TIME_HOST : GB_TIME_STREAM;
    gb_record_set_real(run->report, "host_s", profile.host_s);
    gb_record_set_real(run->report, "wall_s", profile.wall_s);
    gb_record_set_flag(run->report, "synchronises", profile.waits);
    gb_record_set_text(run->report, "timed_by", profile.elsewhere ? "host" : "device");
    return true;
}

const gb_benchmark GB_USER_FUNCTION = {
    .name = "user_function",
    .state_bytes = sizeof(user_function),
    .needs_gpu = true,
    .sampling = GB_SAMPLE_UNTIL_STABLE,
    .setup = setup,
};
