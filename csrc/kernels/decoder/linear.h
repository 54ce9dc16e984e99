/* A linear layer of the decoder, with the step that follows it, and the routing to experts.
 *
 * There are four kernels. `chain` and `thin` are for a few tokens, and are made to keep memory
 * busy. `wgmma` and `mma` are for any number. The second of each pair is for cards without wgmma.
 */
#ifndef GB_KERNELS_LINEAR_H
#define GB_KERNELS_LINEAR_H

#include "kernels/decoder/decoder.h"

enum {
    GB_MAX_EXPERTS = 1024,
    GB_MAX_ACTIVE_EXPERTS = 32,
    GB_THIN_TOKENS = 16, /* in either kernel for a few */
    GB_THIN_WARPS = 32,
    GB_THIN_SEGMENTS = 64,         /* the most that a block takes */
    GB_THIN_FIXED_BYTES = 9 << 10, /* of shared memory, whatever the job */
    GB_CHAIN_JOBS = 7, /* of a mixture with a shared expert, and the next layer's first */
    GB_CHAIN_SPANS = 3,
    GB_GROUP_ROWS = 64, /* that four warps take in the wgmma kernel */
    GB_MMA_ROWS = 128,
};

/* What becomes of the sums. Each epilogue works on pairs of neighbouring rows. */
typedef enum {
    GB_EPILOGUE_STORE,
    GB_EPILOGUE_STORE_FLOATS,
    GB_EPILOGUE_ADD,    /* to the residual stream */
    GB_EPILOGUE_SWIGLU, /* silu(first) * second: the output has half as many */
    GB_EPILOGUE_ROTATE, /* queries, keys, values: the first two are rotated, the last two cached */
} gb_epilogue;

/* Some neighbouring inputs of one expert, no more than a block takes. */
typedef struct {
    int expert, first, count;
} gb_expert_batch;

/* A token goes to the `active` experts with the highest scores, and of equal ones to the first.
 * Their outputs are weighted by a softmax of those scores. */
typedef struct {
    int experts, active;
    const float *scores; /* for each token, in whole chunks */
} gb_router;

GB_INLINE int gb_router_stride(const gb_router *router) {
    return (router->experts + GB_CHUNK - 1) / GB_CHUNK * GB_CHUNK;
}

/* How the wgmma and mma kernels share out a layer. */
typedef struct {
    int rows, tokens; /* of a block */
    int splits;       /* of the columns. Then all the blocks' sums must fit in `partials`. */
    int cluster;      /* with wgmma, 2 if pairs of blocks fetch their weights together, or else 1 */
} gb_linear_tiling;

typedef struct {
    gb_decoder_settings settings;
    gb_weights weights;
    int tokens;
    const uint16_t *input;
    int every; /* only every so many tokens of `input` and `squares` are taken */
    const unsigned long long *squares; /* of the norm that comes first, or NULL */
    float epsilon;

    gb_epilogue epilogue;
    void *output;
    gb_residual residual;
    gb_kv_cache cache;
    const uint64_t *turns; /* each pair's angle per position, where 2^64 is a whole turn */

    /* With experts, `chain` and `thin` take one token and route it themselves. The first layer has
     * an output for each chosen expert, and the second, which adds, has an input for each. */
    gb_router router;
    /* The other kernels take inputs that are sorted by expert. The device has counted the batches,
     * and there are `most_batches` at most. */
    const gb_expert_batch *batches;
    const int *batch_count;
    int most_batches;

    gb_linear_tiling tiling;
    float *partials;
    unsigned *arrivals; /* zeros, and left so */
} gb_linear_job;

GB_INLINE bool gb_linear_has_experts(const gb_linear_job *job) { return job->weights.matrices > 1; }

/* How many inputs `chain` or `thin` takes. */
GB_INLINE int gb_thin_inputs(const gb_linear_job *job) {
    bool adds_experts = gb_linear_has_experts(job) && job->epilogue == GB_EPILOGUE_ADD;
    return adds_experts ? job->router.active : job->tokens;
}

/* From one to the next. The extra chunk moves each to other banks. */
GB_INLINE int gb_thin_input_bytes(const gb_linear_job *job) {
    return 2 * (gb_weights_strip_tiles(&job->weights) * GB_TILE_COLUMNS + GB_CHUNK);
}

/* The chosen experts lie one below the other in their first layer, and side by side in the second.
 * There a strip has a segment in each; otherwise a strip is one segment. */
GB_INLINE int gb_thin_strip_segments(const gb_linear_job *job) {
    return gb_thin_inputs(job) / job->tokens;
}

GB_INLINE int gb_thin_strips(const gb_linear_job *job) {
    int below = gb_linear_has_experts(job) ? job->router.active / gb_thin_strip_segments(job) : 1;
    return below * gb_weights_strips(&job->weights);
}

/* Of shared memory, for a block's inputs and sums. */
GB_INLINE int64_t gb_thin_block_bytes(const gb_linear_job *job, int blocks) {
    int64_t segments = gb_ceil_div(gb_thin_strips(job), blocks) * gb_thin_strip_segments(job);
    return (int64_t)gb_thin_inputs(job) * gb_thin_input_bytes(job) +
           4 * (segments + GB_THIN_WARPS) * job->tokens * GB_STRIP_ROWS;
}

/* Whole waves, unless there are too few strips. */
GB_INLINE int gb_thin_blocks(const gb_linear_job *job) {
    int strips = gb_thin_strips(job);
    int64_t fewest = gb_ceil_div(strips, GB_THIN_SEGMENTS / gb_thin_strip_segments(job));
    return (int)gb_min(strips, gb_round_up(fewest, job->settings.sm_count));
}

#ifndef __cplusplus
GB_INLINE bool gb_thin_takes_tokens(const gb_linear_job *job) {
    bool only_one = gb_linear_has_experts(job) || !gb_decoder_has_tensor_cores(&job->settings);
    return !job->batches && job->tokens <= (only_one ? 1 : GB_THIN_TOKENS);
}

GB_INLINE bool gb_thin_takes(const gb_linear_job *job) {
    return gb_thin_takes_tokens(job) &&
           GB_THIN_FIXED_BYTES + gb_thin_block_bytes(job, gb_thin_blocks(job)) <=
               job->settings.shared_bytes;
}

GB_INLINE bool gb_chain_takes(const gb_linear_job *job) {
    return job->settings.code.wgmma && gb_thin_takes_tokens(job) &&
           job->weights.columns % GB_TILE_COLUMNS == 0;
}
#endif

GB_LAUNCHER gb_launch_thin_linear(cudaStream_t stream, const gb_linear_job *job);

/* Its start and its length are multiples of 16 bytes. */
typedef struct {
    const char *start;
    int bytes;
} gb_span;

/* Layers of one format and one number of tokens, in one kernel. Each starts when the one before it
 * has ended. They pass their activations on through `partials` too. */
typedef struct {
    int count;
    gb_linear_job jobs[GB_CHAIN_JOBS];
    gb_span ahead[GB_CHAIN_SPANS]; /* what the next kernels read first, to be brought into L2 */
} gb_linear_chain;

GB_LAUNCHER gb_launch_linear_chain(cudaStream_t stream, const gb_linear_chain *chain);

/* A block takes 16, 32, 64, 128 or 256 tokens, and whole groups of rows. */
GB_INLINE GB_CONSTEXPR int gb_wgmma_most_groups(int tokens) {
    return tokens <= 64 ? 4 : tokens <= 128 ? 3 : 2;
}

/* Along the columns, in one step. Where a tile is little work, several share the barriers' cost. */
GB_INLINE GB_CONSTEXPR int gb_wgmma_step_tiles(gb_weights_format format, int tokens) {
    int in_2_kb = 16 / gb_weights_facts_of(format).bits;
    int most = tokens <= 32 ? 4 : tokens <= 64 ? 2 : 1;
    return in_2_kb < most ? in_2_kb : most;
}

/* Whether blocks of so many rows can form clusters. Half of their tiles must be whole lines of 128
 * bytes. */
GB_INLINE bool gb_wgmma_can_pair(const gb_linear_job *job, int rows) {
    int half_bytes = rows / GB_STRIP_ROWS / 2 * gb_tile_bytes(job->weights.format);
    return !job->batches && half_bytes % 128 == 0;
}

/* How many parts the units of a short last wave are cut into. Where each block of a cluster fetches
 * one group's weights, a unit can leave out the other's. */
GB_INLINE int gb_wgmma_unit_parts(gb_linear_tiling tiling) {
    return tiling.cluster == 2 && tiling.rows == 2 * GB_GROUP_ROWS ? 2 : 1;
}

GB_LAUNCHER gb_launch_wgmma_linear(cudaStream_t stream, const gb_linear_job *job);

/* A block takes 16, 64 or 128 tokens, and GB_MMA_ROWS. Where the card has no mma.sync in the
 * activations' format, the CUDA cores stand in for it, and take 64 at most. */
GB_LAUNCHER gb_launch_mma_linear(cudaStream_t stream, const gb_linear_job *job);

/* Where one of a token's experts finds its input, and how much its output counts. */
typedef struct {
    int expert, place;
    float share;
} gb_choice;

/* Sorts several tokens' inputs by expert, and afterwards adds up the experts' outputs. */
typedef struct {
    gb_decoder_settings settings;
    gb_router router;
    int tokens, batch_tokens;
    gb_choice *choices; /* [token][active], the best first */
    unsigned *counts;   /* of each expert's tokens; zero at first */
    gb_expert_batch *batches;
    int *batch_count;
    gb_residual residual;
    uint16_t *sorted; /* the inputs, and later the outputs */
    unsigned long long *sorted_squares;
} gb_routing_job;

/* `residual` is that of the norm before the experts. */
GB_LAUNCHER gb_launch_route(cudaStream_t stream, const gb_routing_job *job);

/* `residual` is that of the norm after them. */
GB_LAUNCHER gb_launch_combine(cudaStream_t stream, const gb_routing_job *job);

#endif
