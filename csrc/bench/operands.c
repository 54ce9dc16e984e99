#include "bench/operands.h"

#include "measure/sampler.h"

#include <inttypes.h>
#include <stdatomic.h>

/* The user's arrays pass through a buffer of this many elements, converted on the way. */
enum { CHUNK = 1 << 22, GRAIN = 1 << 15 };

static const char *const DISTRIBUTIONS[] = {"uniform", "normal", "zeros"};

static bool read_scalar(gb_run *run, const char *name, gb_dtype dtype, double *value) {
    gb_format format = GB_DTYPES[dtype].accumulator;
    double given = gb_params_real(&run->params, name, *value);
    if (!gb_format_holds(format, given)) {
        return GB_FAIL(
            &run->context, GB_ERROR_ARGUMENT,
            "%s=%g does not fit %s, the type of this matmul's accumulator; use a value that does",
            name, given, GB_FORMATS[format].name);
    }
    union {
        double f64;
        float f32;
        int32_t i32;
        uint16_t f16;
    } rounded;
    gb_format_store(format, &rounded, given);
    *value = gb_format_load(format, &rounded);
    return true;
}

bool gb_operands_describe(gb_run *run, gb_gemm *gemm) {
    gb_params *params = &run->params;
    return gb_operands_describe_shape(run, gb_params_integer(params, "m", 0),
                                      gb_params_integer(params, "n", 0),
                                      gb_params_integer(params, "k", 0), gemm);
}

bool gb_operands_describe_shape(gb_run *run, int64_t m, int64_t n, int64_t k, gb_gemm *gemm) {
    gb_params *params = &run->params;
    gb_dtype dtype = gb_dtype_find(gb_params_text(params, "dtype", "fp32"));
    int64_t batch = gb_params_integer(params, "batch", 1);
    if (dtype == GB_DTYPE_COUNT || gb_min(gb_min(batch, m), gb_min(n, k)) < 1 ||
        gb_max(gb_max(batch, m), gb_max(n, k)) > INT32_MAX) {
        return GB_FAIL(&run->context, GB_ERROR_PARAMETER,
                       "a matmul needs a known dtype and sizes from 1 to 2^31 - 1");
    }
    gb_format input = GB_DTYPES[dtype].input;
    gb_matrix result = {.format = GB_DTYPES[dtype].output, .batch = batch, .rows = m, .columns = n};
    *gemm = (gb_gemm){
        .dtype = dtype,
        .alpha = 1,
        .fast_accum = gb_params_flag(params, "fast_accum", false),
        .a = {.format = input, .batch = batch, .rows = m, .columns = k},
        .b = {.format = input, .batch = batch, .rows = k, .columns = n},
        .c = result,
        .d = result,
    };
    GB_TRY(read_scalar(run, "alpha", dtype, &gemm->alpha) &&
           read_scalar(run, "beta", dtype, &gemm->beta));
    return gemm->alpha != 0 ||
           GB_FAIL(&run->context, GB_ERROR_ARGUMENT,
                   "alpha is 0 in %s, and the libraries then skip the matmul; use another value",
                   GB_DTYPES[dtype].name);
}

static double bytes_without_overflow(const gb_matrix *matrix) {
    return (double)matrix->batch * (double)matrix->rows * (double)matrix->columns *
           (double)gb_format_bytes(matrix->format);
}

double gb_operands_bytes(const gb_gemm *gemm) {
    return bytes_without_overflow(&gemm->a) + bytes_without_overflow(&gemm->b) +
           bytes_without_overflow(&gemm->d) * (gemm->beta == 0 ? 1 : 2);
}

bool gb_operands_allocate(gb_run *run, gb_gemm *gemm) {
    gb_matrix *matrices[] = {&gemm->a, &gemm->b, &gemm->d, &gemm->c};
    for (int i = 0; i < (gemm->beta == 0 ? 3 : 4); i++) {
        void *memory = NULL;
        GB_TRY(run->device.ops->alloc(&run->device, gb_matrix_bytes(matrices[i]), &memory));
        matrices[i]->data = memory;
    }
    gemm->c.data = gemm->beta == 0 ? gemm->d.data : gemm->c.data;
    return true;
}

typedef struct {
    const gb_matrix *packed, *array;
    char *chunk;
    int64_t first;
    atomic_llong misfit; /* the index of an element that does not fit, or -1 */
} conversion;

static void gather_slice(void *argument, int thread, int64_t first, int64_t count) {
    (void)thread;
    conversion *job = argument;
    int64_t copied = gb_matrix_gather(job->packed, job->array, job->first + first, count,
                                      job->chunk + first * gb_format_bytes(job->packed->format));
    if (copied < count) {
        atomic_store(&job->misfit, job->first + first + copied);
    }
}

static void scatter_slice(void *argument, int thread, int64_t first, int64_t count) {
    (void)thread;
    const conversion *job = argument;
    gb_matrix_scatter(job->packed, job->array, job->first + first, count,
                      job->chunk + first * gb_format_bytes(job->packed->format));
}

static bool start_conversion(gb_run *run, const gb_matrix *packed, const gb_matrix *array,
                             conversion *job) {
    if (array->batch != packed->batch || array->rows != packed->rows ||
        array->columns != packed->columns) {
        return GB_FAIL(&run->context, GB_ERROR_ARGUMENT,
                       "an array's shape does not fit the matmul");
    }
    GB_TRY(gb_device_pool(&run->device));
    job->packed = packed;
    job->array = array;
    job->chunk = gb_context_alloc(&run->context, gb_min(CHUNK, gb_matrix_count(packed)),
                                  (size_t)gb_format_bytes(packed->format));
    atomic_init(&job->misfit, -1);
    return job->chunk != NULL;
}

static bool refuse_misfit(gb_run *run, const char *name, const conversion *job) {
    const gb_format_facts *format = &GB_FORMATS[job->packed->format];
    gb_position at = gb_matrix_position(job->packed, job->misfit);
    return GB_FAIL(&run->context, GB_ERROR_ARGUMENT,
                   "%s holds %g at row %" PRId64 ", column %" PRId64
                   ", but %s takes %s numbers from %g to %g; scale the data or change dtype",
                   name, gb_format_load(job->array->format, gb_matrix_element(job->array, at)),
                   at.row, at.column, format->name, format->roundoff > 0 ? "finite" : "whole",
                   format->lowest, format->highest);
}

static bool copy_in(gb_run *run, const char *name, const gb_matrix *packed,
                    const gb_matrix *array) {
    conversion job;
    GB_TRY(gb_run_phase(run, "copy_in") && start_conversion(run, packed, array, &job));
    int64_t element_bytes = gb_format_bytes(packed->format);
    for (job.first = 0; job.first < gb_matrix_count(packed); job.first += CHUNK) {
        int64_t count = gb_min(CHUNK, gb_matrix_count(packed) - job.first);
        gb_pool_run(run->device.pool, gather_slice, &job, count, GRAIN);
        GB_TRY(job.misfit < 0 || refuse_misfit(run, name, &job));
        GB_TRY(run->device.ops->upload(&run->device, packed->data + job.first * element_bytes,
                                       job.chunk, count * element_bytes));
        GB_TRY(gb_context_poll(&run->context));
    }
    return true;
}

bool gb_operands_load(gb_run *run, const gb_gemm *gemm) {
    static const char *const NAMES[] = {"a", "b", "out"};
    const gb_matrix *matrices[] = {&gemm->a, &gemm->b, &gemm->c};
    uint64_t seed = (uint64_t)gb_params_integer(&run->params, "seed", 0);
    gb_source source = {.distribution =
                            (gb_distribution)gb_params_choice(&run->params, "data", DISTRIBUTIONS,
                                                              GB_COUNT(DISTRIBUTIONS), GB_UNIFORM)};
    for (int i = 0; i < (gemm->beta == 0 ? 2 : 3); i++) {
        const gb_matrix *array = gb_params_matrix(&run->params, NAMES[i]);
        source.key = gb_random_bits(seed, (uint64_t)i);
        GB_TRY(array ? copy_in(run, NAMES[i], matrices[i], array)
                     : gb_run_phase(run, "initialisation") &&
                           gb_device_generate(&run->device, matrices[i], source));
    }
    return true;
}

bool gb_operands_return(gb_run *run, const gb_gemm *gemm) {
    const gb_matrix *out = gb_params_matrix(&run->params, "out");
    if (!out) {
        return true;
    }
    conversion job;
    GB_TRY(gb_run_phase(run, "copy_out") && start_conversion(run, &gemm->d, out, &job));
    int64_t element_bytes = gb_format_bytes(gemm->d.format);
    /* Not interruptible, so that Ctrl-C never leaves the user's array half written. */
    for (job.first = 0; job.first < gb_matrix_count(&gemm->d); job.first += CHUNK) {
        int64_t count = gb_min(CHUNK, gb_matrix_count(&gemm->d) - job.first);
        GB_TRY(run->device.ops->download(&run->device, job.chunk,
                                         gemm->d.data + job.first * element_bytes,
                                         count * element_bytes));
        gb_pool_run(run->device.pool, scatter_slice, &job, count, GRAIN);
    }
    return true;
}

bool gb_operands_are_users(gb_run *run) { return gb_params_matrix(&run->params, "a") != NULL; }

/* Pageable copies run at the host's pace, so a window that is far larger than its caches serves as
 * well as whole arrays, and a large matmul does not need its size again in host memory. */
enum { WINDOW_BYTES = 512 << 20, TRANSFER_TRIES = 2 };

typedef struct {
    gb_device *device;
    const gb_gemm *gemm;
    void *window;
} round_trip;

static bool move_matrix(void *state, int64_t which) {
    const round_trip *trip = state;
    gb_device *device = trip->device;
    const gb_matrix *matrices[] = {&trip->gemm->a, &trip->gemm->b, &trip->gemm->d};
    const gb_matrix *matrix = matrices[which];
    for (int64_t at = 0; at < gb_matrix_bytes(matrix); at += WINDOW_BYTES) {
        int64_t bytes = gb_min(WINDOW_BYTES, gb_matrix_bytes(matrix) - at);
        GB_TRY(matrix == &trip->gemm->d
                   ? device->ops->download(device, trip->window, matrix->data + at, bytes)
                   : device->ops->upload(device, matrix->data + at, trip->window, bytes));
        GB_TRY(gb_context_poll(device->context));
    }
    return true;
}

bool gb_operands_time_transfers(gb_run *run, const gb_gemm *gemm) {
    int64_t largest = gb_max(gb_max(gb_matrix_bytes(&gemm->a), gb_matrix_bytes(&gemm->b)),
                             gb_matrix_bytes(&gemm->d));
    int64_t bytes = gb_min(largest, WINDOW_BYTES);
    round_trip trip = {.device = &run->device, .gemm = gemm};
    GB_TRY(gb_run_phase(run, "transfer_test") &&
           gb_device_require(&run->device, 0, (double)bytes) &&
           gb_device_alloc_host(&run->device, bytes, &trip.window));
    memset(trip.window, 1, (size_t)bytes); /* untouched pages would time the page faults */

    gb_job job = {.state = &trip, .enqueue = move_matrix, .pieces = 3, .timing = GB_TIME_HOST};
    double transfer_s = 0;
    for (int i = 0; i < TRANSFER_TRIES; i++) { /* the first sets up the driver's staging buffers */
        GB_TRY(gb_sampler_once(run, &job, &transfer_s));
    }
    gb_record_set_real(run->report, "transfer_s", transfer_s);
    return true;
}
