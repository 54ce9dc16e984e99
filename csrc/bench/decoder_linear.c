#include "bench/decoder_linear.h"

#include "device/gpu.h"

enum { MOST_SPLITS = 16, FEWEST_SPLIT_TILES = 4 };

bool gb_linear_is_thin(const gb_linear_job *job) {
    return job->settings.code.wgmma ? gb_chain_takes(job) : gb_thin_takes(job);
}

/* The fewest tokens of a block that hold so many, or else the most. */
static int block_tokens(const gb_decoder_settings *settings, int64_t tokens) {
    int most = settings->code.wgmma ? 256 : gb_decoder_has_tensor_cores(settings) ? 128 : 64;
    int size = 16;
    while (size < tokens && size < most) {
        size *= 2;
    }
    return size == 32 && !settings->code.wgmma ? 64 : size;
}

/* Twice the mean, as some experts get many more than others. */
int gb_linear_batch_tokens(const gb_linear_job *job) {
    int64_t mean = gb_ceil_div((int64_t)job->tokens * job->router.active, job->router.experts);
    return block_tokens(&job->settings, gb_min(2 * mean, job->tokens));
}

static int64_t count_units(const gb_linear_job *job, gb_linear_tiling tiling) {
    int64_t across = job->batches ? job->most_batches : gb_ceil_div(job->tokens, tiling.tokens);
    return gb_ceil_div(job->weights.rows, tiling.rows) * gb_round_up(across, tiling.cluster) *
           tiling.splits;
}

static bool can_split(const gb_linear_job *job, gb_linear_tiling tiling) {
    int64_t sm_count = job->settings.sm_count;
    int64_t units = count_units(job, tiling);
    return tiling.tokens <= 128 && tiling.splits <= MOST_SPLITS &&
           gb_weights_strip_tiles(&job->weights) >= FEWEST_SPLIT_TILES * tiling.splits &&
           units * tiling.rows * tiling.tokens <= sm_count * GB_PARTIAL_FLOATS_PER_SM &&
           units / tiling.splits * (tiling.rows / GB_GROUP_ROWS) <= sm_count * GB_COUNTERS_PER_SM;
}

/* The figures here and below are rough, in clock cycles, and fitted to an H100. */
static double wgmma_tile_cycles(const gb_linear_job *job, gb_linear_tiling tiling) {
    const double L2_BYTES_A_CYCLE = 55; /* for one SM */
    const double LANDING_BYTES_A_CYCLE = 213;
    double groups = (double)tiling.rows / GB_GROUP_ROWS;
    double weight_bytes = 4 * groups * gb_tile_bytes(job->weights.format);
    double input_bytes = 2.0 * GB_TILE_COLUMNS * tiling.tokens;
    double fetching = (weight_bytes / tiling.cluster + input_bytes) / L2_BYTES_A_CYCLE;
    if (gb_weights_facts_of(job->weights.format).bits < 16) {
        return fmax(fetching, groups * fmax(2 * tiling.tokens, 140) + 200);
    }
    /* Each group reads its weights and all the inputs from shared memory, while the next ones land.
     */
    double in_shared = groups * (GB_GROUP_ROWS + tiling.tokens) +
                       (weight_bytes + input_bytes) / LANDING_BYTES_A_CYCLE;
    return fmax(fmax(fetching, in_shared), groups * 2 * tiling.tokens + 50);
}

static double wgmma_ending_cycles(const gb_linear_job *job, gb_linear_tiling tiling) {
    double groups = (double)tiling.rows / GB_GROUP_ROWS;
    double ending = 500 + (job->epilogue == GB_EPILOGUE_SWIGLU ? 4 : 12) * groups * tiling.tokens;
    if (tiling.splits > 1) {
        ending += 2000 + (double)tiling.rows * tiling.tokens * (tiling.splits + 1) / 5;
    }
    return ending;
}

static double wgmma_unit_cycles(const gb_linear_job *job, gb_linear_tiling tiling) {
    int step_tiles = gb_wgmma_step_tiles(job->weights.format, tiling.tokens);
    int64_t tiles =
        gb_round_up(gb_ceil_div(gb_weights_strip_tiles(&job->weights), tiling.splits), step_tiles);
    return (double)tiles * wgmma_tile_cycles(job, tiling) + wgmma_ending_cycles(job, tiling);
}

static double wgmma_cycles(const gb_linear_job *job, gb_linear_tiling tiling) {
    const double MEMORY_BYTES_A_CYCLE = 1650;
    const gb_weights *weights = &job->weights;
    int parts = gb_wgmma_unit_parts(tiling);
    int64_t turns = gb_ceil_div(parts * count_units(job, tiling), job->settings.sm_count);
    int64_t waves = turns / parts;
    double busy = (double)waves * wgmma_unit_cycles(job, tiling);
    double read = job->batches ? (double)gb_min(job->most_batches, weights->matrices) : 1;
    double streaming = read * (double)gb_weights_matrix_bytes(weights) / MEMORY_BYTES_A_CYCLE;
    if (turns % parts) { /* half units, which keep too few weights in flight for memory */
        gb_linear_tiling half = tiling;
        half.rows /= parts;
        busy += wgmma_unit_cycles(job, half) + 1000;
        streaming *= 1.08;
    }
    /* Of those that memory holds back alike, one with time to spare is best. */
    return fmax(busy, streaming + wgmma_ending_cycles(job, tiling)) + 0.03 * busy - tiling.cluster;
}

static gb_linear_tiling wgmma_tiling(const gb_linear_job *job) {
    int most = job->batches ? job->tiling.tokens : block_tokens(&job->settings, job->tokens);
    int fewest = job->batches ? most : (int)gb_min(most, 32);
    gb_linear_tiling best = {GB_GROUP_ROWS, most, 1, 1};
    for (int tokens = fewest; tokens <= most; tokens *= 2) {
        for (int groups = 1; groups <= gb_wgmma_most_groups(tokens); groups++) {
            bool pairs = gb_wgmma_can_pair(job, groups * GB_GROUP_ROWS) && job->tokens > tokens;
            for (int cluster = 1; cluster <= (pairs ? 2 : 1); cluster++) {
                gb_linear_tiling each = {groups * GB_GROUP_ROWS, tokens, 1, cluster};
                for (; each.splits == 1 || can_split(job, each); each.splits++) {
                    best = wgmma_cycles(job, each) < wgmma_cycles(job, best) ? each : best;
                }
            }
        }
    }
    return best;
}

/* Columns are split until the SMs are full. The fewer its tokens, the more blocks an SM holds. */
static gb_linear_tiling mma_tiling(const gb_linear_job *job) {
    int tokens = job->batches ? job->tiling.tokens : block_tokens(&job->settings, job->tokens);
    int64_t room = (int64_t)job->settings.sm_count * (tokens == 16 ? 4 : 2);
    gb_linear_tiling more = {GB_MMA_ROWS, tokens, 2, 1};
    while (count_units(job, more) <= room && can_split(job, more)) {
        more.splits++;
    }
    return (gb_linear_tiling){GB_MMA_ROWS, tokens, more.splits - 1, 1};
}

bool gb_linear_flush(gb_device *device, gb_linear_chain *chain) {
    if (chain->count > 0) {
        GB_CUDA(device->context, gb_launch_linear_chain(device->stream, chain));
    }
    chain->count = 0;
    memset(chain->ahead, 0, sizeof chain->ahead);
    return true;
}

bool gb_linear_queue(gb_device *device, gb_linear_chain *chain, gb_linear_job job) {
    if (gb_chain_takes(&job)) {
        bool goes_on = chain->count == 0 || chain->jobs[0].tokens == job.tokens;
        GB_TRY(goes_on || gb_linear_flush(device, chain));
        chain->jobs[chain->count++] = job;
        /* Between its layers, each block waits for all the others. Two processes' chains could each
         * hold some SMs and wait for the rest for ever. */
        int longest = job.settings.shares_sms ? 1 : GB_CHAIN_JOBS;
        /* A chain routes only once, so it never goes on past the place of an attention. */
        bool ends = job.epilogue == GB_EPILOGUE_ROTATE || chain->count == longest;
        return !ends || gb_linear_flush(device, chain);
    }
    GB_TRY(gb_linear_flush(device, chain));
    if (job.batches) { /* each expert that is chosen has one batch that may not be full */
        int64_t chosen = gb_min(job.router.experts, job.tokens);
        job.most_batches = (int)(chosen + (job.tokens - chosen) / job.tiling.tokens);
    }
    if (gb_linear_is_thin(&job)) {
        GB_CUDA(device->context, gb_launch_thin_linear(device->stream, &job));
    } else if (job.settings.code.wgmma) {
        job.tiling = wgmma_tiling(&job);
        GB_CUDA(device->context, gb_launch_wgmma_linear(device->stream, &job));
    } else {
        job.tiling = mma_tiling(&job);
        GB_CUDA(device->context, gb_launch_mma_linear(device->stream, &job));
    }
    return true;
}
