// What the wgmma and mma kernels share: the units into which they cut a layer, and how a group of
// four warps ends its part of one.
#pragma once

#include "kernels/decoder/epilogue.cuh"

constexpr int GROUP_THREADS = 128;

// The divisions that are the same for every block.
struct unit_plan {
    int down;   // blocks along the rows
    int across; // clusters along the tokens, unless the device counts them
    int steps;  // of one split
};

// A step is `step_tiles` along the columns.
inline unit_plan plan_units(const gb_linear_job &job, int step_tiles) {
    const gb_linear_tiling &tiling = job.tiling;
    int64_t across =
        job.batches ? job.most_batches : gb_ceil_div(job.tokens, tiling.tokens * tiling.cluster);
    int64_t steps = gb_ceil_div(gb_weights_strip_tiles(&job.weights), step_tiles * tiling.splits);
    return {static_cast<int>(gb_ceil_div(job.weights.rows, tiling.rows)), static_cast<int>(across),
            static_cast<int>(steps)};
}

// With experts, only after the wait for the last kernel.
__device__ inline int count_units(const gb_linear_job &job, const unit_plan &plan) {
    return (job.batches ? __ldcg(job.batch_count) : plan.across) * plan.down * job.tiling.splits;
}

// One split of the columns, for a block's rows and tokens.
struct unit {
    int matrix, first_row, first_token;
    int tokens;      // the last block of a cluster may have none, or fewer than none
    int split, team; // the units of a team differ only in their split

    // Neighbours share their weights, or with experts their inputs, and so find them in L2.
    static __device__ unit at(const gb_linear_job &job, const unit_plan &plan, int index,
                              int rank) {
        const gb_linear_tiling &tiling = job.tiling;
        unit own = {};
        int place = index / tiling.splits;
        own.split = index - place * tiling.splits;
        own.team = place * tiling.cluster + rank;
        int down = place / plan.across;
        if (job.batches) {
            const gb_expert_batch *batch = job.batches + place / plan.down;
            down = place % plan.down;
            own.matrix = __ldcg(&batch->expert);
            own.first_token = __ldcg(&batch->first);
            own.tokens = __ldcg(&batch->count);
        } else {
            own.first_token = (place % plan.across * tiling.cluster + rank) * tiling.tokens;
            own.tokens = min(tiling.tokens, job.tokens - own.first_token);
        }
        own.first_row = down * tiling.rows;
        return own;
    }
};

// Each warp of the group has STRIPS strips, and for each the sums of TOKENS tokens, laid out as in
// mma.cuh. A lane writes its own pairs of rows, as eight lanes together fill whole sectors.
template <gb_format FORMAT, int STRIPS, int TOKENS> struct group_ending {
    static constexpr int ROWS = 4 * STRIPS * GB_STRIP_ROWS;
    static constexpr int SUMS = STRIPS * TOKENS / 2;
    static constexpr int ROUND_TOKENS = TOKENS < 32 ? TOKENS : 32;
    static constexpr int PAIRS = ROUND_TOKENS / 4; // of a lane in a round

    struct alignas(16) shared {
        float factors[TOKENS];
        union {
            cached_token cached[TOKENS];
            float squares[4 * STRIPS][TOKENS];
        };
        bool is_last;
    };

    const gb_linear_job &job;
    shared &memory;
    int barrier;
    int thread = static_cast<int>(threadIdx.x % GROUP_THREADS);
    int shared_token = -1; // the first of those in `memory`

    __device__ void synchronize() const { meet(GROUP_THREADS, barrier); }

    // What the ending needs to know of each token. A block's units often have the same ones.
    __device__ void share_tokens(const unit &of) {
#pragma unroll
        for (int first = 0; first < TOKENS; first += GROUP_THREADS) {
            if (int index = first + thread; index < TOKENS && of.first_token != shared_token) {
                int token = min(of.first_token + index, job.tokens - 1);
                memory.factors[index] = norm_factor(job, fetch_squares(job, token));
                if (job.epilogue == GB_EPILOGUE_ROTATE) {
                    memory.cached[index] = cached_token::of(job.cache, token);
                }
            }
        }
        shared_token = of.first_token;
    }

    // Each group leaves its sums in global memory. The last of a team to do so adds them all up, in
    // a fixed order, and goes on.
    __device__ bool add_up_splits(int team, int split, float *sums) const {
        constexpr int QUADS = SUMS / 4;
        int splits = job.tiling.splits;
        auto *all = reinterpret_cast<float4 *>(job.partials) +
                    team * splits * QUADS * GROUP_THREADS + thread;
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            float4 quad = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
            __stcg(all + (split * QUADS + i) * GROUP_THREADS, quad);
        }
        synchronize();
        if (thread == 0) {
            memory.is_last = arrives_last(job.arrivals + team, splits);
        }
        synchronize();
        if (!__any_sync(~0U, memory.is_last)) { // a vote, so that the compiler sees no divergence
            return false;
        }
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            sums[i] = 0;
        }
        constexpr int AT_ONCE = QUADS < 8 ? 8 / QUADS : 1;
#pragma unroll 1
        for (int first = 0; first < splits; first += AT_ONCE) {
#pragma unroll
            for (int i = 0; i < AT_ONCE * QUADS; i++) {
                bool exists = AT_ONCE == 1 || first + i / QUADS < splits;
                float4 quad = exists ? __ldcg(all + (first * QUADS + i) * GROUP_THREADS) : float4{};
                float *to = sums + i % QUADS * 4;
                to[0] += quad.x;
                to[1] += quad.y;
                to[2] += quad.z;
                to[3] += quad.w;
            }
        }
        return true;
    }

    // Of a lane's pair in a round, from the lane's first token.
    static __device__ constexpr int token_of(int pair) { return pair / 2 * 8 + pair % 2; }

    // A lane's part of a strip, a round at a time, so that the code stays short.
    struct rounds {
        int strip, row;
        int token;  // the lane's first in this round, within the unit
        int tokens; // of the unit; none if the row is past the end

        __device__ bool has(int pair) const { return token + token_of(pair) < tokens; }

        // Registers can only be indexed by constants, hence the test of every round.
        __device__ void take(const float *sums, float2 (&pairs)[PAIRS]) const {
            int round = (strip * TOKENS + token) / ROUND_TOKENS;
#pragma unroll
            for (int each = 0; each < SUMS / (2 * PAIRS); each++) {
                if (each == 0 || each == round) {
#pragma unroll
                    for (int i = 0; i < PAIRS; i++) {
                        const float *from = sums + 2 * PAIRS * each + i / 2 * 4 + i % 2;
                        pairs[i] = {from[0], from[2]};
                    }
                }
            }
        }
    };

    // Leaves each of the eight lanes that have the same tokens with the sum for one of them.
    __device__ void share_squares(const rounds &at, float (&squares)[PAIRS]) const {
#pragma unroll
        for (int step = 0; step < 3; step++) {
            int half = PAIRS >> (step + 1);
            int distance = 16 >> step;
            bool is_upper = (thread & distance) != 0;
#pragma unroll
            for (int i = 0; i < (half > 0 ? half : 1); i++) {
                float given = is_upper ? squares[i] : squares[i + half];
                float kept = is_upper ? squares[i + half] : squares[i];
                squares[i] = kept + __shfl_xor_sync(~0U, given, distance);
            }
        }
        int token = at.token + token_of(thread % 32 / 4 * PAIRS / 8);
        memory.squares[thread / 32 * STRIPS + at.strip][token] = squares[0];
    }

    __device__ rounds first_round(const unit &of, int group, int strip) const {
        int row = of.first_row + group * ROWS + (thread / 32 * STRIPS + strip) * GB_STRIP_ROWS +
                  thread % 32 / 4 * 2;
        return {strip, row, thread % 4 * 2, row < job.weights.rows ? of.tokens : 0};
    }

    // No norm comes before such a layer.
    __device__ void add_to_states(const unit &of, rounds at, const float *sums) const {
        unsigned rows = job.weights.rows;
        int64_t first = int64_t{of.first_token + at.token} * rows + at.row;
        float *states = job.residual.states + first;
        uint16_t *scaled = job.residual.scaled + first;
        float2 before[PAIRS] = {};
        auto fetch = [&](int ahead) {
#pragma unroll
            for (int i = 0; i < PAIRS; i++) {
                int token = ahead + token_of(i);
                load_if(at.token + token < at.tokens, states + token * rows, before[i].x,
                        before[i].y);
            }
        };
        fetch(0);
        bool has_norm = job.residual.gains != nullptr;
        float2 gains = fetch_gains<FORMAT>(job.residual, at.tokens > 0 ? at.row : 0);
#pragma unroll 1
        for (int left = of.tokens; left > 0; left -= ROUND_TOKENS, at.token += ROUND_TOKENS) {
            float2 pairs[PAIRS];
            at.take(sums, pairs);
#pragma unroll
            for (int i = 0; i < PAIRS; i++) {
                pairs[i] = {pairs[i].x + before[i].x, pairs[i].y + before[i].y};
            }
            fetch(ROUND_TOKENS);
            float squares[PAIRS] = {};
#pragma unroll
            for (int i = 0; i < PAIRS; i++) {
                auto [x, y] = pairs[i];
                store_if(at.has(i), states + token_of(i) * rows, pairs[i]);
                store_if(at.has(i) && has_norm, scaled + token_of(i) * rows,
                         pack_pair<FORMAT>(x * gains.x, y * gains.y));
                squares[i] = at.has(i) ? x * x + y * y : 0;
            }
            share_squares(at, squares);
            states += ROUND_TOKENS * rows;
            scaled += ROUND_TOKENS * rows;
        }
    }

    __device__ void add_shared_squares(const unit &of, unsigned long long *to) const {
#pragma unroll 1
        for (int first = 0; first < of.tokens; first += GROUP_THREADS) {
            int token = first + thread;
            float squares = 0;
            for (int strip = 0; strip < 4 * STRIPS && token < of.tokens; strip++) {
                squares += memory.squares[strip][token];
            }
            add_squares<1>(to + of.first_token + token, squares);
        }
    }

    // Calls `write` with each token of the unit that the lane has, and its pair after the norm.
    template <typename Write>
    __device__ void write_pairs(const unit &of, rounds at, const float *sums, Write write) const {
#pragma unroll 1
        for (int left = of.tokens; left > 0; left -= ROUND_TOKENS, at.token += ROUND_TOKENS) {
            float2 pairs[PAIRS];
            at.take(sums, pairs);
#pragma unroll
            for (int i = 0; i < PAIRS; i++) {
                int token = at.token + token_of(i);
                float factor = memory.factors[token];
                write(token, float2{pairs[i].x * factor, pairs[i].y * factor}, at.has(i));
            }
        }
    }

    __device__ void rotate(const unit &of, const rounds &at, const float *sums) const {
        rotated_pair own(job, at.tokens > 0 ? at.row : 0);
        write_pairs(of, at, sums, [&](int token, float2 pair, bool exists) {
            cached_token cached = memory.cached[token];
            pair = rotated(pair, rotation(own.turn, cached.position));
            store_if(exists, own.place(of.first_token + token, cached),
                     pack_pair<FORMAT>(pair.x, pair.y));
        });
    }

    __device__ void store(const unit &of, const rounds &at, const float *sums) const {
        int rows = job.weights.rows;
        int64_t first = int64_t{of.first_token} * rows + at.row;
        bool rounds = job.epilogue == GB_EPILOGUE_STORE;
        write_pairs(of, at, sums, [&](int token, float2 pair, bool exists) {
            int64_t place = first + int64_t{token} * rows;
            store_if(exists && rounds, static_cast<uint16_t *>(job.output) + place,
                     pack_pair<FORMAT>(pair.x, pair.y));
            store_if(exists && !rounds, static_cast<float *>(job.output) + place, pair);
        });
    }

    // SwiGLU ends the most units by far, so it is unrolled.
    __device__ void gate(const unit &of, const rounds &at, const float *sums) const {
        unsigned width = job.weights.rows / 2;
        int present = at.tokens - at.token;
        uint16_t *to = static_cast<uint16_t *>(job.output) +
                       int64_t{of.first_token + at.token} * width + at.row / 2;
#pragma unroll
        for (int token = 0; token < TOKENS; token += 8) {
            const float *own = sums + (at.strip * TOKENS + token) / 2;
            auto factor = *reinterpret_cast<const float2 *>(memory.factors + at.token + token);
            uint32_t both = pack_pair<FORMAT>(swiglu(own[0] * factor.x, own[2] * factor.x),
                                              swiglu(own[1] * factor.y, own[3] * factor.y));
            store_if(token < present, to + token * width, static_cast<uint16_t>(both));
            store_if(token + 1 < present, to + (token + 1) * width,
                     static_cast<uint16_t>(both >> 16));
        }
    }

    // `group` is its place among the `groups` of the block.
    __device__ void end(const unit &of, int group, int groups, float *sums) {
        // Or the compiler would work out addresses before the multiplying, which has no registers
        // for them.
        asm volatile("" : "+r"(thread));
        if constexpr (TOKENS <= 128) {
            if (job.tiling.splits > 1 && !add_up_splits(of.team * groups + group, of.split, sums)) {
                return;
            }
        }
        synchronize();
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            rounds at = first_round(of, group, strip);
            if (job.epilogue == GB_EPILOGUE_SWIGLU) {
                gate(of, at, sums);
            } else if (job.epilogue == GB_EPILOGUE_ADD) {
                add_to_states(of, at, sums);
            } else if (job.epilogue == GB_EPILOGUE_ROTATE) {
                rotate(of, at, sums);
            } else {
                store(of, at, sums);
            }
        }
        synchronize();
        if (auto *to = squares_after(job)) {
            add_shared_squares(of, to);
        }
    }
};
