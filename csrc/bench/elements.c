#include "bench/elements.h"

#include "device/gpu.h"

#include <stdio.h>

/* A piece is at most this many blocks, or this many multiply-adds: some tenths of a second on the
 * slowest GPU. On the host it is also at most this many elements, so that Ctrl-C gets through. */
static const int64_t PIECE_BLOCKS = 1LL << 26;
static const int64_t PIECE_WORK = 1LL << 34;
static const int64_t HOST_PIECE = 1LL << 28;

enum { SUMS_BYTES = GB_VECTOR_SUMS * sizeof(gb_vector_sum), MOST_PADDING_BYTES = 47 << 10 };

bool gb_elements_describe(gb_run *run, gb_vector_op op, bool on_gpu, gb_elements *elements) {
    int64_t count = gb_params_integer(&run->params, "n", 0);
    *elements = (gb_elements){
        .device = &run->device,
        .on_gpu = on_gpu,
        .job = {.op = op, .count = count, .key = GB_KEY_A, .work = 1, .sweeps = 1},
        .geometry = {.threads = 256, .quads = 1},
    };
    return count > 0 || GB_FAIL(&run->context, GB_ERROR_ARGUMENT, "n must be at least 1");
}

double gb_elements_bytes(const gb_elements *elements) {
    return 4 * (double)elements->job.count * (double)gb_vectors_arrays(elements->job.op);
}

bool gb_elements_allocate(gb_elements *elements, gb_allocator *allocator) {
    gb_vectors *job = &elements->job;
    float **arrays[] = {&job->a, &job->b, &job->c};
    bool used[] = {gb_vectors_reads_a(job->op), gb_vectors_reads_b(job->op),
                   gb_vectors_writes(job->op)};
    void *memory = NULL;
    for (int i = 0; i < GB_COUNT(arrays); i++) {
        GB_TRY(!used[i] || allocator(elements->device, 4 * job->count, &memory));
        *arrays[i] = used[i] ? memory : NULL;
    }
    GB_TRY(gb_vectors_writes(job->op) || allocator(elements->device, SUMS_BYTES, &memory));
    job->sums = gb_vectors_writes(job->op) ? NULL : memory;
    return true;
}

static int64_t piece_elements(const gb_elements *elements) {
    int64_t most = !elements->on_gpu              ? HOST_PIECE
                   : elements->geometry.quads > 0 ? PIECE_WORK
                                                  : PIECE_BLOCKS * elements->geometry.threads;
    return gb_round_up(gb_min(most, PIECE_WORK / elements->job.work), 1024);
}

static int64_t count_pieces(const gb_elements *elements) {
    return gb_ceil_div(elements->job.count, piece_elements(elements));
}

static gb_vectors piece_of(const gb_elements *elements, int64_t piece) {
    gb_vectors part = elements->job;
    part.first = piece * piece_elements(elements);
    part.count = gb_min(piece_elements(elements), part.count - part.first);
    return part;
}

static bool set_bytes(const gb_elements *elements, void *memory, int byte, int64_t bytes) {
    const gb_device_ops *ops = elements->on_gpu ? elements->device->ops : &GB_CPU_OPS;
    return ops->set(elements->device, memory, byte, bytes);
}

static bool enqueue(void *state, int64_t piece) {
    const gb_elements *elements = state;
    gb_device *device = elements->device;
    gb_vectors part = piece_of(elements, piece);
    GB_TRY(piece > 0 || !part.sums || set_bytes(elements, part.sums, 0, SUMS_BYTES));
    if (elements->on_gpu) {
        GB_CUDA(device->context, gb_launch_vectors(device->stream, &part, elements->geometry));
    } else {
        gb_vectors_run_on_host(device->pool, &part, elements->bypass_cache);
    }
    return true;
}

bool gb_elements_run(const gb_elements *elements) {
    gb_device *device = elements->device;
    GB_TRY(elements->on_gpu || gb_device_pool(device));
    for (int64_t piece = 0; piece < count_pieces(elements); piece++) {
        GB_TRY(enqueue((void *)elements, piece));
        GB_TRY((!elements->on_gpu || device->ops->wait(device)) &&
               gb_context_poll(device->context));
    }
    return true;
}

static bool poison(const gb_elements *elements) {
    const gb_vectors *job = &elements->job;
    GB_TRY(elements->on_gpu || gb_device_pool(elements->device));
    return job->c ? set_bytes(elements, job->c, 0xff, 4 * job->count)
                  : set_bytes(elements, job->sums, 0xff, SUMS_BYTES);
}

bool gb_elements_initialise(const gb_elements *elements) {
    gb_elements writer = *elements;
    float *inputs[] = {elements->job.a, elements->job.b};
    writer.geometry = (gb_geometry){.threads = 256, .quads = 1};
    for (int i = 0; i < GB_COUNT(inputs); i++) {
        writer.job = (gb_vectors){.op = GB_WRITE,
                                  .count = elements->job.count,
                                  .c = inputs[i],
                                  .key = i == 0 ? GB_KEY_A : GB_KEY_B,
                                  .work = 1,
                                  .sweeps = 1};
        GB_TRY(!inputs[i] || gb_elements_run(&writer));
    }
    return poison(elements);
}

void gb_elements_declare(gb_run *run, const gb_elements *elements) {
    const gb_vectors *job = &elements->job;
    run->job.enqueue = enqueue;
    run->job.pieces = count_pieces(elements);
    run->bytes = gb_elements_bytes(elements) * job->sweeps;
    if (gb_vectors_reads_b(job->op)) {
        run->flops =
            (job->op == GB_ADD ? 2.0 * job->work - 1 : 2) * (double)job->count * job->sweeps;
    }
}

static double select_candidate(void *state, int candidate) {
    gb_elements *elements = state;
    elements->geometry = elements->candidates[candidate];
    elements->bypass_cache = candidate == 1;
    return 1;
}

static int list_geometries(gb_elements *elements) {
    /* An SM that is only some eighths full can pay when reads and writes mix. */
    static const struct {
        int threads, quads, eighths;
    } SHAPES[] = {{1024, 1, 8}, {128, 1, 4}, {128, 1, 6}, {128, 1, 8}, {512, 2, 8}, {128, 4, 8}};
    const gb_device *device = elements->device;
    bool mixes = gb_vectors_reads_a(elements->job.op) && gb_vectors_writes(elements->job.op);
    int count = 0;
    for (int i = 0; i < GB_COUNT(SHAPES); i++) {
        int blocks = device->threads_per_sm * SHAPES[i].eighths / 8 / SHAPES[i].threads;
        int padding = SHAPES[i].eighths == 8 ? 0 : device->shared_bytes_per_sm / (blocks + 1);
        if (padding == 0 || (mixes && padding <= MOST_PADDING_BYTES)) {
            elements->candidates[count++] =
                (gb_geometry){SHAPES[i].threads, SHAPES[i].quads, padding};
        }
    }
    return count;
}

bool gb_elements_tune(gb_run *run, gb_elements *elements, double budget_s) {
    int count =
        elements->on_gpu ? list_geometries(elements) : 1 + gb_vectors_writes(elements->job.op);
    gb_search search = {run->job, count, select_candidate, budget_s};
    int winner = 0;
    GB_TRY(count == 1 || gb_tuner_choose(run, &search, &winner));
    gb_elements_report(run, elements);
    return true;
}

void gb_elements_report(gb_run *run, const gb_elements *elements) {
    const gb_geometry *geometry = &elements->geometry;
    if (!elements->on_gpu) {
        gb_record_set_flag(run->report, "algorithm.bypass_cache", elements->bypass_cache);
        gb_record_set_integer(run->report, "params.threads", run->device.threads);
        return;
    }
    gb_record_set_integer(run->report, "algorithm.block_size", geometry->threads);
    gb_record_set_integer(run->report, "algorithm.bytes_per_thread",
                          gb_max(16LL * geometry->quads, 4));
    gb_record_set_integer(run->report, "algorithm.padding_bytes", geometry->padding_bytes);
}

bool gb_elements_poison(gb_run *run, void *state) {
    (void)run;
    return poison(state);
}

static bool audit(const gb_elements *elements, gb_audit *total) {
    gb_device *device = elements->device;
    const gb_vectors *job = &elements->job;
    void *on_gpu = NULL;
    GB_TRY(!elements->on_gpu || (device->ops->alloc(device, sizeof *total, &on_gpu) &&
                                 device->ops->set(device, on_gpu, 0, sizeof *total)));
    for (gb_vectors part = *job; part.first < job->count; part.first += HOST_PIECE) {
        part.count = gb_min(HOST_PIECE, job->count - part.first);
        if (on_gpu) {
            GB_CUDA(device->context, gb_launch_audit(device->stream, &part, gb_vectors_decay(job),
                                                     8 * device->sm_count, on_gpu));
            GB_TRY(device->ops->download(device, total, on_gpu, sizeof *total));
        } else {
            gb_audit_merge(total, gb_vectors_audit_on_host(device->pool, &part));
        }
        GB_TRY(gb_context_poll(device->context));
    }
    return true;
}

bool gb_elements_check(gb_run *run, void *state, gb_check *outcome) {
    const gb_elements *elements = state;
    const gb_vectors *job = &elements->job;
    gb_audit expected = {0};
    GB_TRY(audit(elements, &expected));
    (void)snprintf(outcome->where, sizeof outcome->where,
                   "in the %s; suspect an overclock or the memory",
                   job->c ? "worst element" : "sum");
    if (job->c) {
        /* Everything but a chain of multiply-adds is rounded once, and so must be exact. */
        outcome->tolerance = 0x1p-22 * (job->work - 1);
        gb_check_note(outcome, expected.worst);
        return true;
    }
    gb_vector_sum sum = {0};
    GB_TRY(gb_elements_total(run, elements->on_gpu, job->sums, &sum));
    if (job->op == GB_READ) {
        gb_check_note(outcome, sum.bits != expected.sum.bits * (uint32_t)job->sweeps);
    } else {
        outcome->tolerance = 0x1p-21;
        gb_check_note(outcome, fabs(sum.dot / job->sweeps - expected.sum.dot) / (double)job->count);
    }
    return true;
}

bool gb_elements_total(gb_run *run, bool on_gpu, const gb_vector_sum *sums, gb_vector_sum *total) {
    gb_vector_sum *copy = gb_context_alloc(&run->context, GB_VECTOR_SUMS, sizeof *copy);
    const gb_device_ops *ops = on_gpu ? run->device.ops : &GB_CPU_OPS;
    GB_TRY(copy && ops->download(&run->device, copy, sums, SUMS_BYTES));
    for (int i = 0; i < GB_VECTOR_SUMS; i++) {
        total->dot += copy[i].dot;
        total->bits += copy[i].bits;
    }
    return true;
}
