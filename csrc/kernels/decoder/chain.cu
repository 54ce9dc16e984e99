// All the linear layers from one attention to the next, for up to 16 tokens. Read chain_plan.cuh
// first.
//
// From one kernel's last byte of weights to the next one's first, memory idles for three or four
// microseconds, which is as long as some of these layers take. So here one kernel runs them all.
// It has a block on each SM, and these must all run at once. Their warps have three jobs:
//
//   Four producers fill a ring in shared memory with weights, layer after layer. They wait only
//   for room and for the choice of experts, so they go on between the layers.
//
//   Eight multiply, each by the inputs that it holds. They are twice as fast as memory, and so make
//   up for the wait before a layer.
//
//   A few add up those warps' sums and write the outputs, while the next stage is multiplied. They
//   tell the other blocks when a layer is done, wait for theirs, and choose the experts.
//
// Targets: 90a
#include "kernels/decoder/chain_plan.cuh"
#include "kernels/decoder/epilogue.cuh"
#include "kernels/decoder/held_inputs.cuh"
#include "kernels/decoder/router.cuh"
#include "kernels/ptx/counter.cuh"
#include "kernels/ptx/streaming.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace {

constexpr int THREADS = 512; // in groups of four warps: two multiply, one ends, one fetches
constexpr int MOST_STAGES = 6;
constexpr int PART_SLICES = 2; // of a stage, that land together
constexpr int PARTS = STAGE_SLICES / PART_SLICES;

struct schedule {
    int count, stages;
    gb_span ahead[GB_CHAIN_SPANS];
    chain_layer layers[GB_CHAIN_JOBS];
};

template <int OCTETS> struct block_memory {
    static constexpr int PAIRS = 8 * OCTETS * GB_STRIP_ROWS / 2; // of a strip
    alignas(128) char scratch[STAGE_SLICES][SCRATCH_BYTES];
    float2 sums[2][STAGE_SLICES][PAIRS]; // of this stage and the next
    float2 totals[ROUND_STRIPS][PAIRS];  // of the stages so far
    schedule all; // the constant cache would miss at each new layer, when every wait counts
    // `full` tells that a part has landed, and `empty` that a stage has been multiplied.
    uint64_t full[MOST_STAGES * PARTS], empty[MOST_STAGES];
    uint64_t sums_read[2], routed, piece_landed;
    uint4 piece_end; // of a read ahead
};

// A place in a ring of barriers, and the parity of its phase.
struct slot {
    int count;
    int index = 0;
    uint32_t parity = 0;

    __device__ void advance() {
        index = index + 1 == count ? 0 : index + 1;
        parity ^= index == 0 ? 1 : 0;
    }
    __device__ void go_back() {
        parity ^= index == 0 ? 1 : 0;
        index = (index == 0 ? count : index) - 1;
    }
};

template <gb_weights_format WEIGHTS, int OCTETS> struct block {
    using tile = weights_tile<WEIGHTS>;
    static constexpr int SLICE_BYTES = SLICE_TILES<WEIGHTS> * tile::BYTES;
    static constexpr int STAGE_BYTES = STAGE_SLICES * SLICE_BYTES;
    static constexpr int PAIRS = block_memory<OCTETS>::PAIRS;

    block_memory<OCTETS> &memory;
    uint32_t ring;
    chosen_experts &chosen;
    slot stage;
    slot turn = {2}; // of the sums

    __device__ uint32_t weights(int slice) const {
        return ring + stage.index * STAGE_BYTES + slice * SLICE_BYTES;
    }
    __device__ uint32_t full(int slice) const {
        return shared_address(memory.full + stage.index * PARTS + slice / PART_SLICES);
    }
    __device__ uint32_t empty() const { return shared_address(memory.empty + stage.index); }
    __device__ uint32_t sums_read() const { return shared_address(memory.sums_read + turn.index); }
    // All but the producers meet here, once the layer or the kernel before has ended.
    static __device__ void await_inputs() { meet(32 * STAGE_SLICES + PAIRS, 2); }
    __device__ int layers() const { return __shfl_sync(~0U, memory.all.count, 0); }

    __device__ const char *tiles_of(const chain_layer &layer, int strip, const slice &own) const {
        const gb_weights &weights = layer.job.weights;
        if (gb_linear_has_experts(&layer.job)) {
            int strips = gb_weights_strips(&weights);
            int below = strip / strips;
            strip += (chosen.experts[below + own.segment] - below) * strips;
        }
        return weights.tiles +
               (int64_t{strip} * layer.segment_tiles + own.first_tile) * tile::BYTES;
    }

    __device__ void fetch_weights(int slice, const char *from, int tiles, uint64_t policy) const {
        if (tiles > 0) {
            load_bytes(weights(slice), from, tiles * tile::BYTES, full(slice), policy);
        }
    }

    // More than a stage in flight would hardly make memory faster, but the other reads and writes
    // would wait behind it. Both waits pass at once in the first round.
    __device__ void await_room(int slice) const {
        block earlier = *this;
        earlier.stage.go_back();
        barrier_wait(empty(), stage.parity ^ 1);
        barrier_wait(earlier.full(slice), earlier.stage.parity);
    }

    // A thread for each part, as one alone would be slower than memory.
    __device__ void produce(int part) {
        uint64_t policy = l2_policy(true);
        int first_own = part * PART_SLICES;
#pragma unroll 1
        for (int index = 0; index < memory.all.count; index++) {
            const chain_layer &layer = memory.all.layers[index];
            chain_share share(layer);
            if (layer.routes) {
                barrier_wait(shared_address(&memory.routed), 0);
            }
            share.for_each_run([&](int first_slice, int first, int end) {
                slice one = layer.slice_at(first_slice + first_own);
                slice other = layer.slice_at(first_slice + first_own + 1);
#pragma unroll 1
                for (int strip = first; strip < end; strip++, stage.advance()) {
                    const char *of_one = tiles_of(layer, share.first_strip + strip, one);
                    const char *of_other = tiles_of(layer, share.first_strip + strip, other);
                    await_room(first_own);
                    barrier_expect(full(first_own), (one.tiles + other.tiles) * tile::BYTES);
                    fetch_weights(first_own, of_one, one.tiles, policy);
                    fetch_weights(first_own + 1, of_other, other.tiles, policy);
                }
            });
        }
        if (part == PARTS - 1) {
            read_ahead();
        }
    }

    // Memory would now idle until the next kernel has started. So until the last stage has been
    // multiplied, it brings what comes next into L2. A copy of each piece's end keeps the pace.
    __device__ void read_ahead() {
        constexpr int PIECE_BYTES = 16 << 10;
        uint32_t landed = shared_address(&memory.piece_landed);
        uint32_t parity = 0;
        stage.go_back();
#pragma unroll 1
        for (const gb_span &span : memory.all.ahead) {
#pragma unroll 1
            for (int at = static_cast<int>(blockIdx.x) * PIECE_BYTES;
                 at < span.bytes && !barrier_has_passed(empty(), stage.parity);
                 at += static_cast<int>(gridDim.x) * PIECE_BYTES, parity ^= 1) {
                int bytes = min(PIECE_BYTES, span.bytes - at);
                prefetch_bytes(span.start + at, bytes);
                barrier_expect(landed, sizeof memory.piece_end);
                load_bytes(shared_address(&memory.piece_end),
                           span.start + at + bytes - sizeof memory.piece_end,
                           sizeof memory.piece_end, landed, l2_policy(false));
                barrier_wait(landed, parity);
            }
        }
    }

    // With `waits`, it first waits for the inputs, but not before it knows where they lie.
    __device__ void fetch_inputs(held_inputs<WEIGHTS, OCTETS> &held, const chain_layer &layer,
                                 const slice &own, int warp, bool waits) const {
        const gb_linear_job &job = layer.job;
        int first_tile = own.segment * layer.segment_tiles + own.first_tile;
        const uint4 *fragments = layer.input_fragments + first_tile * FRAGMENT_TILE_QUADS<OCTETS>;
        bool has_fragments = __any_sync(~0U, layer.input_fragments != nullptr);
        int tokens = job.tokens;
        // Or the compiler would keep addresses from one fetch to the next, with no registers.
        asm volatile("" : "+r"(held.lane), "+l"(fragments));
        if (waits) {
            await_inputs();
        }
        if (own.tiles > 0 && has_fragments) {
            held.fetch_fragments(fragments, tokens);
        } else if (own.tiles > 0) {
            held.fetch_rows(job.input + first_tile * GB_TILE_COLUMNS,
                            int64_t{job.every} * job.weights.columns, tokens, own.tiles,
                            shared_address(memory.scratch[warp]));
        }
    }

    __device__ void multiply(int warp) {
        held_inputs<WEIGHTS, OCTETS> held;
        held.lane = __shfl_xor_sync(~0U, threadIdx.x % 32, 1) ^ 1; // so kept in a register
#pragma unroll 1
        for (int index = 0; index < layers(); index++) {
            const chain_layer &layer = memory.all.layers[index];
            chain_share share = chain_share(layer).for_warp();
            bool weighs = OCTETS == 1 && layer.segments.value > 1;
            if (share.strips == 0) {
                await_inputs();
            }
            share.for_each_run([&](int first_slice, int first, int end) {
                slice own = layer.slice_at(first_slice + warp);
                own.tiles = __shfl_sync(~0U, own.tiles, 0);
                fetch_inputs(held, layer, own, warp, first_slice == 0 && first == 0);
#pragma unroll 1
                for (int strip = first; strip < end; strip++, stage.advance(), turn.advance()) {
                    float sums[OCTETS][4] = {};
                    barrier_wait(full(warp), stage.parity);
                    barrier_wait(sums_read(), turn.parity ^ 1);
                    float weight = weighs ? chosen.shares[own.segment] : 1;
                    held.multiply(weights(warp), own.tiles, sums);
#pragma unroll
                    for (int i = 0; i < 2 * OCTETS; i++) {
                        const float *of_token = sums[i / 2] + i % 2;
                        memory.sums[turn.index][warp][32 * i + held.lane] = {weight * of_token[0],
                                                                             weight * of_token[2]};
                    }
                    // Only now that they have been used are the reads sure to be done. A fence
                    // would allow it sooner, but would wait for global memory too.
                    __syncwarp();
                    barrier_arrive_once_per_warp(empty());
                }
            });
        }
    }

    // Returns the total of a thread's pair over the strip's stages so far.
    __device__ float2 add_stage(int thread, int strip, bool is_first) {
        float2 &total = memory.totals[strip % ROUND_STRIPS][thread];
        float2 sum = is_first ? float2{} : total;
        barrier_wait(empty(), stage.parity);
#pragma unroll
        for (int warp = 0; warp < STAGE_SLICES; warp++) {
            float2 each = memory.sums[turn.index][warp][thread];
            sum = {sum.x + each.x, sum.y + each.y};
        }
        total = sum;
        __syncwarp();
        barrier_arrive_once_per_warp(sums_read());
        stage.advance();
        turn.advance();
        return sum;
    }

    static __device__ void write_fragments(const chain_layer &layer,
                                           const pair_output<tile::FORMAT> &pair, int row) {
        if (pair.epilogue == GB_EPILOGUE_SWIGLU) {
            layer.output_fragments[fragment_place<OCTETS>(pair.token, row / 2)] =
                static_cast<uint16_t>(pair.written);
        } else {
            *reinterpret_cast<uint32_t *>(layer.output_fragments +
                                          fragment_place<OCTETS>(pair.token, row)) = pair.written;
        }
    }

    // A thread has the same pair of rows of every strip, for one token.
    __device__ void end_layer(const chain_layer &layer, int thread) {
        const gb_linear_job &job = layer.job;
        chain_share share = chain_share(layer).for_warp();
        int token = thread / 64 * 8 + thread % 4 * 2 + thread / 32 % 2;
        int rows = token < job.tokens ? job.weights.rows : 0;
        int matrix_strips = gb_weights_strips(&job.weights);
        unsigned long long before = rows > 0 ? fetch_squares(job, token) : 0;
        float squares = 0;
        share.for_each_run([&](int first_slice, int first, int end) {
            bool ends = first_slice + STAGE_SLICES >= share.slices;
#pragma unroll 1
            for (int strip = first; strip < end; strip++) {
                int of_all = share.first_strip + strip;
                int rank = of_all < matrix_strips ? 0 : of_all / matrix_strips; // of an expert
                int row = (of_all - rank * matrix_strips) * GB_STRIP_ROWS + thread % 32 / 4 * 2;
                pair_output<tile::FORMAT> pair = {job.epilogue, token};
                if (ends && row < rows) {
                    pair.aim(job, token + rank, row);
                }
                asm volatile("" : "+l"(before)); // or the aiming would wait for it
                float factor = norm_factor(job, before);
                float2 sums = add_stage(thread, strip, first_slice == 0);
                if (ends && row < rows) {
                    pair.add(sums, factor);
                    squares += pair.write();
                    if (layer.output_fragments) {
                        write_fragments(layer, pair, rank * rows + row);
                    }
                }
                __syncwarp();
            }
        });
        if (auto *to = squares_after(job)) {
            add_squares<GB_STRIP_ROWS / 2, 4>(to + token, squares);
        }
    }

    // The blocks count themselves in after each layer. The very last to do so leaves a zero.
    __device__ void end(int thread) {
        unsigned *counter = memory.all.layers[0].job.arrivals;
        int count = layers();
        await_previous_kernel();
#pragma unroll 1
        for (int index = 0; index < count; index++) {
            const chain_layer &layer = memory.all.layers[index];
            if (index > 0) {
                meet(PAIRS);
                if (thread == 0) {
                    count_up(counter);
                    await_count(counter, index * gridDim.x);
                }
                __syncwarp();
            }
            await_inputs();
            if (index == count - 1) {
                let_next_kernel_start();
            }
            if (OCTETS == 1 && __any_sync(~0U, layer.routes && thread >= 32)) {
                chosen.choose(layer.job.router, 0);
                barrier_arrive_once_per_warp(shared_address(&memory.routed));
            }
            end_layer(layer, thread);
        }
        if (thread == 0) {
            asm volatile("red.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(count * gridDim.x - 1));
        }
    }
};

template <int OCTETS>
__device__ void open_block(block_memory<OCTETS> &memory, const schedule &all) {
    auto thread = static_cast<int>(threadIdx.x);
    static_assert(sizeof(schedule) / 8 <= THREADS);
    uint64_t word = 0;
    if (thread < static_cast<int>(sizeof(schedule) / 8)) {
        // By its generic address, all of it comes at once, and not a constant at a time.
        asm volatile("ld.u64 %0, [%1];"
                     : "=l"(word)
                     : "l"(reinterpret_cast<const uint64_t *>(&all) + thread));
        reinterpret_cast<uint64_t *>(&memory.all)[thread] = word;
    }
    if (int index = THREADS - 1 - thread; index < MOST_STAGES * PARTS) {
        barrier_init(shared_address(memory.full + index), 1);
        if (index < MOST_STAGES) {
            barrier_init(shared_address(memory.empty + index), STAGE_SLICES);
        }
        if (index < 2) {
            barrier_init(shared_address(memory.sums_read + index), 2 * OCTETS);
        }
        if (index == 0) {
            barrier_init(shared_address(&memory.routed), 1);
            barrier_init(shared_address(&memory.piece_landed), 1);
        }
        publish_barriers();
    }
    __syncthreads();
}

template <gb_weights_format WEIGHTS, int OCTETS>
__global__ __launch_bounds__(THREADS, 1) void linear_chain(const GB_IN_PLACE schedule all) {
    using own_block = block<WEIGHTS, OCTETS>;
    extern __shared__ __align__(128) char ring[]; // and after it, a mixture's chosen experts
    __shared__ block_memory<OCTETS> memory;
    open_block(memory, all);
    int stages = __shfl_sync(~0U, memory.all.stages, 0);
    auto *chosen = reinterpret_cast<chosen_experts *>(ring + stages * own_block::STAGE_BYTES);
    own_block own = {memory, shared_address(ring), *chosen, {stages}};
    int warp = warp_index();
    if (warp < STAGE_SLICES) {
        grow_registers<208>();
        own.multiply(warp);
    } else if (warp < STAGE_SLICES + 4) {
        shrink_registers<56>();
        if (int thread = static_cast<int>(threadIdx.x) - 32 * STAGE_SLICES;
            warp < STAGE_SLICES + 2 * OCTETS) {
            own.end(thread);
        }
    } else {
        shrink_registers<40>();
        if (elect_one()) {
            own.produce(warp % PARTS);
        }
    }
}

template <gb_weights_format WEIGHTS, int OCTETS>
cudaError_t launch_chain(cudaStream_t stream, const gb_linear_chain &chain) {
    constexpr int STAGE_BYTES = block<WEIGHTS, OCTETS>::STAGE_BYTES;
    const gb_decoder_settings &settings = chain.jobs[0].settings;
    schedule all = {};
    int chosen_bytes = 0;
    for (int index = 0; index < chain.count; index++) {
        all.layers[index] = plan_layer(chain.jobs[index], SLICE_TILES<WEIGHTS>);
        pass_on_fragments(all.layers, index, FRAGMENT_TILE_QUADS<OCTETS>, SLICE_TILES<WEIGHTS>);
        if (gb_linear_has_experts(chain.jobs + index)) {
            all.layers[index].routes = chosen_bytes == 0;
            chosen_bytes = sizeof(chosen_experts);
        }
    }
    int room =
        settings.shared_bytes - static_cast<int>(sizeof(block_memory<OCTETS>)) - chosen_bytes;
    all.count = chain.count;
    all.stages = static_cast<int>(gb_min(room / STAGE_BYTES, MOST_STAGES));
    memcpy(all.ahead, chain.ahead, sizeof all.ahead);
    launch_shape shape = {dim3(settings.sm_count), THREADS,
                          all.stages * STAGE_BYTES + chosen_bytes};
    return launch_kernel(stream, linear_chain<WEIGHTS, OCTETS>, shape, settings.overlap, all);
}

} // namespace

GB_LAUNCHER gb_launch_linear_chain(cudaStream_t stream, const gb_linear_chain *chain) {
    return with_weights(chain->jobs[0].weights.format, [&](auto format) {
        constexpr gb_weights_format WEIGHTS = decltype(format)::VALUE;
        return chain->jobs[0].tokens <= 8 ? launch_chain<WEIGHTS, 1>(stream, *chain)
                                          : launch_chain<WEIGHTS, 2>(stream, *chain);
    });
}
