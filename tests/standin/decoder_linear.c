/* The decoder's linear layers, which read 100 MB of weights a second. Each launcher refuses what
 * its kernel does not take. */
#include "decoder.h"

#include <stdlib.h>

static const double BYTE_S = 1e-8;

static void end_by_rotating(const gb_linear_job *job, int token, int row, double first,
                            double second) {
    const gb_kv_cache *cache = &job->cache;
    int position = cache->position + token % cache->length;
    int kv_head = row / cache->head_dim - cache->heads;
    int within = row % cache->head_dim;
    bool is_value = kv_head >= cache->kv_heads;
    uint64_t turn = is_value ? 0 : job->turns[within / 2];
    double angle = (double)(turn * (uint64_t)position) * 0x1p-63 * M_PI;
    uint16_t *to = (uint16_t *)job->output + (int64_t)token * cache->heads * cache->head_dim + row;
    if (kv_head >= 0) {
        to = (is_value ? cache->values : cache->keys) + within +
             gb_kv_offset(cache, token / cache->length, kv_head % cache->kv_heads, position);
    }
    store(job->settings.format, to, first * cos(angle) - second * sin(angle));
    store(job->settings.format, to + 1, first * sin(angle) + second * cos(angle));
}

static void end_pair(const gb_linear_job *job, int token, int row, double first, double second) {
    gb_format format = job->settings.format;
    int64_t at = (int64_t)token * job->weights.rows + row;
    if (job->epilogue == GB_EPILOGUE_SWIGLU) {
        store(format, (uint16_t *)job->output + at / 2, first / (1 + exp(-first)) * second);
    } else if (job->epilogue == GB_EPILOGUE_ROTATE) {
        end_by_rotating(job, token, row, first, second);
    } else if (job->epilogue == GB_EPILOGUE_ADD) {
        store_state(&job->residual, format, token, row, job->residual.states[at] + (float)first);
        store_state(&job->residual, format, token, row + 1,
                    job->residual.states[at + 1] + (float)second);
    } else if (job->epilogue == GB_EPILOGUE_STORE) {
        store(format, (uint16_t *)job->output + at, first);
        store(format, (uint16_t *)job->output + at + 1, second);
    } else {
        ((float *)job->output)[at] = (float)first;
        ((float *)job->output)[at + 1] = (float)second;
    }
}

/* Some inputs by one matrix, as [input][row], after the norm if there is one. The caller frees it.
 */
static float *multiply(const gb_linear_job *job, gb_expert_batch batch) {
    int64_t rows = job->weights.rows;
    int64_t columns = job->weights.columns;
    int64_t done = gb_min(standin_done(columns), columns);
    float *inputs = calloc((size_t)(batch.count * columns), sizeof *inputs);
    float *sums = calloc((size_t)(batch.count * rows), sizeof *sums);
    for (int64_t i = 0; i < batch.count; i++) {
        int64_t token = (batch.first + i) * job->every;
        float squares = job->squares ? (float)job->squares[token] * GB_SQUARES_UNIT : 0;
        float factor = job->squares ? 1 / sqrtf(squares / (float)columns + job->epsilon) : 1;
        for (int64_t column = 0; column < columns; column++) {
            inputs[i * columns + column] =
                factor * load(job->settings.format, job->input + token * columns + column);
        }
    }
    for (int first = 0; first < rows; first += GB_STRIP_ROWS) {
        float *strip = read_strip(&job->weights, batch.expert, first / GB_STRIP_ROWS);
        for (int64_t i = 0; i < batch.count; i++) {
            for (int64_t row = first; row < gb_min(rows, first + GB_STRIP_ROWS); row++) {
                for (int64_t column = 0; column < done; column++) {
                    sums[i * rows + row] +=
                        strip[(row - first) * columns + column] * inputs[i * columns + column];
                }
            }
        }
        free(strip);
    }
    free(inputs);
    return sums;
}

static void end_outputs(const gb_linear_job *job, int first, int count, const float *sums) {
    int rows = job->weights.rows;
    for (int at = 0; at + 1 < count * rows; at += 2) {
        end_pair(job, first + at / rows, at % rows, sums[at], sums[at + 1]);
    }
}

static void run_batch(const gb_linear_job *job, gb_expert_batch batch, int first_output) {
    float *sums = multiply(job, batch);
    end_outputs(job, first_output, batch.count, sums);
    free(sums);
}

static void add_chosen_experts(const gb_linear_job *job, const gb_choice *choices) {
    float *totals = calloc((size_t)job->weights.rows, sizeof *totals);
    for (int rank = 0; rank < job->router.active; rank++) {
        float *sums = multiply(job, (gb_expert_batch){choices[rank].expert, rank, 1});
        for (int row = 0; row < job->weights.rows; row++) {
            totals[row] += choices[rank].share * sums[row];
        }
        free(sums);
    }
    end_outputs(job, 0, 1, totals);
    free(totals);
}

static void run_chosen_experts(const gb_linear_job *job) {
    gb_choice choices[GB_MAX_ACTIVE_EXPERTS];
    choose_experts(&job->router, 0, choices);
    if (job->epilogue == GB_EPILOGUE_ADD) {
        add_chosen_experts(job, choices);
        return;
    }
    for (int rank = 0; rank < job->router.active; rank++) {
        run_batch(job, (gb_expert_batch){choices[rank].expert, 0, 1}, rank);
    }
}

static void run_sorted_experts(const gb_linear_job *job) {
    if (*job->batch_count > job->most_batches) {
        standin_mistake("the experts have more batches than their kernel was launched for");
        return;
    }
    for (int i = 0; i < *job->batch_count; i++) {
        if (job->batches[i].count > job->tiling.tokens) {
            standin_mistake("an expert's batch has more tokens than a block takes");
        }
        run_batch(job, job->batches[i], job->batches[i].first);
    }
}

static void run(void *argument) {
    const gb_linear_job *job = argument;
    if (job->batches) {
        run_sorted_experts(job);
    } else if (gb_linear_has_experts(job)) {
        run_chosen_experts(job);
    } else {
        run_batch(job, (gb_expert_batch){0, 0, job->tokens}, 0);
    }
}

static void see_output(gb_linear_job *job, int64_t outputs) {
    int64_t bytes = 2LL * job->weights.rows;
    if (job->epilogue == GB_EPILOGUE_ADD) {
        job->residual = see_residual(job->residual, job->tokens);
        return;
    }
    if (job->epilogue == GB_EPILOGUE_ROTATE) {
        bytes = 2LL * job->cache.heads * job->cache.head_dim;
        job->turns = standin_reads(job->turns, 4LL * job->cache.head_dim);
        job->cache = see_cache(job->cache, standin_writes);
    } else if (job->epilogue == GB_EPILOGUE_SWIGLU) {
        bytes /= 2;
    } else if (job->epilogue == GB_EPILOGUE_STORE_FLOATS) {
        bytes *= 2;
    }
    job->output = standin_writes(job->output, bytes * outputs);
}

static cudaError_t launch(cudaStream_t stream, gb_linear_job job) {
    bool routes = gb_linear_has_experts(&job) && !job.batches;
    int64_t spanned = (gb_thin_inputs(&job) - 1LL) * job.every + 1;
    job.weights = see_weights(job.weights, standin_reads);
    job.input = standin_reads(job.input, 2 * spanned * job.weights.columns);
    job.squares = job.squares ? standin_reads(job.squares, 8 * spanned) : NULL;
    see_output(&job, routes ? job.router.active : job.tokens);
    if (routes) {
        job.router = see_router(job.router, 1);
    }
    if (job.batches) {
        job.batches = standin_reads(job.batches, job.most_batches * (int64_t)sizeof *job.batches);
        job.batch_count = standin_reads(job.batch_count, sizeof *job.batch_count);
    }
    int matrices = gb_linear_has_experts(&job) ? job.router.active : 1;
    double cost_s = BYTE_S * matrices * (double)gb_weights_matrix_bytes(&job.weights);
    return standin_launch(stream, run, &job, sizeof job, DECODER_LAUNCH_S + cost_s);
}

GB_LAUNCHER gb_launch_thin_linear(cudaStream_t stream, const gb_linear_job *job) {
    STANDIN_CALL();
    if (job->batches || !gb_thin_takes(job)) {
        standin_mistake("%s is given a job that does not fit it", __func__);
    }
    return launch(stream, *job);
}

GB_LAUNCHER gb_launch_linear_chain(cudaStream_t stream, const gb_linear_chain *chain) {
    STANDIN_CALL();
    cudaError_t status = cudaSuccess;
    int routings = 0;
    if (chain->count > 1 && standin_setting("STANDIN_MPS", 0) > 0) {
        standin_mistake("%s waits for blocks that another process may keep from running", __func__);
    }
    for (int i = 0; i < chain->count && status == cudaSuccess; i++) {
        const gb_linear_job *job = chain->jobs + i;
        routings += gb_linear_has_experts(job) && (i == 0 || !gb_linear_has_experts(job - 1));
        if (!gb_chain_takes(job) || routings > 1 || job->tokens != chain->jobs[0].tokens) {
            standin_mistake("%s is given a job that does not fit it", __func__);
        }
        (void)standin_writes(job->arrivals, sizeof *job->arrivals);
        status = launch(stream, *job);
    }
    for (int i = 0; i < GB_CHAIN_SPANS && chain->ahead[i].bytes > 0; i++) {
        (void)standin_reads(chain->ahead[i].start, chain->ahead[i].bytes);
        if (((uintptr_t)chain->ahead[i].start | (uintptr_t)chain->ahead[i].bytes) % 16 != 0) {
            standin_mistake("%s is to read ahead in pieces that are not aligned", __func__);
        }
    }
    return status;
}

/* Splits leave their sums in `partials`, and count themselves in `arrivals`. */
static cudaError_t launch_tiled(cudaStream_t stream, const gb_linear_job *job, bool takes_tiling) {
    const gb_linear_tiling *tiling = &job->tiling;
    if (!takes_tiling || tiling->splits < 1 || (tiling->splits > 1 && tiling->tokens > 128) ||
        (gb_linear_has_experts(job) && !job->batches)) {
        standin_mistake("%s is given a tiling or experts that it does not take", standin_caller());
    } else if (tiling->splits > 1) {
        int64_t across =
            job->batches ? job->most_batches : gb_ceil_div(job->tokens, tiling->tokens);
        across = gb_round_up(across, tiling->cluster);
        int64_t rows = gb_round_up(job->weights.rows, tiling->rows);
        (void)standin_writes(job->partials, 4 * rows * across * tiling->tokens * tiling->splits);
        (void)standin_writes(job->arrivals, 4 * rows / GB_GROUP_ROWS * across);
    }
    return launch(stream, *job);
}

GB_LAUNCHER gb_launch_wgmma_linear(cudaStream_t stream, const gb_linear_job *job) {
    STANDIN_CALL();
    const gb_linear_tiling *tiling = &job->tiling;
    int tokens = tiling->tokens;
    bool takes_tokens = tokens >= 16 && tokens <= 256 && (tokens & (tokens - 1)) == 0;
    bool takes_rows = tiling->rows > 0 && tiling->rows % GB_GROUP_ROWS == 0 &&
                      tiling->rows / GB_GROUP_ROWS <= gb_wgmma_most_groups(tokens);
    bool takes_cluster =
        tiling->cluster == 1 || (tiling->cluster == 2 && gb_wgmma_can_pair(job, tiling->rows));
    return launch_tiled(stream, job,
                        job->settings.code.wgmma && takes_tokens && takes_rows && takes_cluster);
}

GB_LAUNCHER gb_launch_mma_linear(cudaStream_t stream, const gb_linear_job *job) {
    STANDIN_CALL();
    const gb_linear_tiling *tiling = &job->tiling;
    bool takes_tokens = tiling->tokens == 16 || tiling->tokens == 64 ||
                        (tiling->tokens == 128 && gb_decoder_has_tensor_cores(&job->settings));
    return launch_tiled(stream, job,
                        takes_tokens && tiling->rows == GB_MMA_ROWS && tiling->cluster == 1);
}
