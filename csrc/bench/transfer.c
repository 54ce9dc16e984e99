/* transfer: copies between the host and a GPU.
 *
 * Timed: on the host's clock, from the call until the data has arrived.
 * Counted: 4 n bytes in each direction.
 * Parameters: n, direction (to_device, from_device or both) and memory (pinned or pageable).
 */
#include "bench/elements.h"
#include "device/gpu.h"

enum { TO_DEVICE, FROM_DEVICE, BOTH };

static const char *const DIRECTIONS[] = {"to_device", "from_device", "both"};
static const int64_t PIECE_BYTES = 1LL << 29;

typedef struct {
    gb_elements source, target; /* each is a vector c that a write would fill */
    cudaStream_t stream;
    cudaError_t status;
} lane;

typedef struct {
    gb_device *device;
    lane lanes[2];
    int count;
    gb_pool *pool; /* a pageable copy holds up its thread, so each direction has its own */
    int64_t piece;
} transfer;

static void copy_lane(void *state, int thread, int64_t index, int64_t count) {
    (void)count;
    transfer *self = state;
    lane *own = &self->lanes[index];
    int64_t at = self->piece * PIECE_BYTES;
    size_t bytes = (size_t)gb_min(PIECE_BYTES, 4 * own->source.job.count - at);
    enum cudaMemcpyKind kind = own->target.on_gpu ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    own->status = thread > 0 ? cudaSetDevice(self->device->index) : cudaSuccess;
    if (own->status == cudaSuccess) {
        own->status = cudaMemcpyAsync((char *)own->target.job.c + at,
                                      (char *)own->source.job.c + at, bytes, kind, own->stream);
    }
    if (own->status == cudaSuccess) {
        own->status = cudaStreamSynchronize(own->stream);
    }
}

static bool enqueue(void *state, int64_t piece) {
    transfer *self = state;
    self->piece = piece;
    gb_pool_run(self->pool, copy_lane, self, self->count, 1);
    for (int i = 0; i < self->count; i++) {
        GB_TRY(gb_runtime_check(self->device->context, self->lanes[i].status, "cudaMemcpyAsync"));
    }
    return true;
}

static bool prepare_side(gb_run *run, gb_elements *side, bool on_gpu) {
    static const char *const MEMORIES[] = {"pinned", "pageable"};
    bool pinned = gb_params_choice(&run->params, "memory", MEMORIES, GB_COUNT(MEMORIES), 0) == 0;
    gb_allocator *on_host = pinned ? gb_gpu_alloc_pinned : gb_device_alloc_host;
    return gb_elements_describe(run, GB_WRITE, on_gpu, side) && gb_run_phase(run, "allocation") &&
           gb_elements_allocate(side, on_gpu ? run->device.ops->alloc : on_host) &&
           gb_run_phase(run, "initialisation") && gb_elements_run(side);
}

static bool setup(gb_run *run, void *state) {
    transfer *self = state;
    self->device = &run->device;
    int direction =
        gb_params_choice(&run->params, "direction", DIRECTIONS, GB_COUNT(DIRECTIONS), 0);
    self->count = direction == BOTH ? 2 : 1;
    run->bytes = 4.0 * (double)gb_params_integer(&run->params, "n", 0) * self->count;
    GB_TRY(gb_device_require(&run->device, run->bytes, run->bytes));
    for (int i = 0; i < self->count; i++) {
        lane *next = &self->lanes[i];
        bool inward = direction != FROM_DEVICE && i == 0;
        GB_TRY(prepare_side(run, &next->source, !inward) &&
               prepare_side(run, &next->target, inward) &&
               gb_gpu_create_stream(&run->device, &next->stream));
    }
    run->job.enqueue = enqueue;
    run->job.pieces = gb_ceil_div(4 * self->lanes[0].source.job.count, PIECE_BYTES);
    run->job.timing = GB_TIME_HOST;
    return gb_pool_open(&run->context, self->count, &self->pool);
}

static bool poison(gb_run *run, void *state) {
    transfer *self = state;
    for (int i = 0; i < self->count; i++) {
        GB_TRY(gb_elements_poison(run, &self->lanes[i].target));
    }
    return true;
}

static bool check(gb_run *run, void *state, gb_check *outcome) {
    transfer *self = state;
    for (int i = 0; i < self->count; i++) {
        GB_TRY(gb_elements_check(run, &self->lanes[i].target, outcome));
    }
    return true;
}

const gb_benchmark GB_TRANSFER = {
    .name = "transfer",
    .state_bytes = sizeof(transfer),
    .needs_gpu = true,
    .setup = setup,
    .poison = poison,
    .check = check,
};
