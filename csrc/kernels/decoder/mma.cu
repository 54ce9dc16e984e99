// A linear layer for many tokens, on cards without wgmma.
//
// A block is four warps with two strips each. No other warp needs a warp's weights, so they go from
// memory straight into its registers, a step ahead. The inputs, which all four need, take turns in
// two buffers of shared memory. Several blocks share an SM, and hide each other's waits.
#include "kernels/decoder/tile.cuh"
#include "kernels/decoder/units.cuh"
#include "kernels/ptx/async_copy.cuh"
#include "kernels/ptx/ldmatrix.cuh"
#include "kernels/ptx/shared_tile.cuh"

namespace {

constexpr int STRIPS = GB_MMA_ROWS / GB_STRIP_ROWS / 4; // of a warp
constexpr int ROW_CHUNKS = GB_TILE_COLUMNS / GB_CHUNK;

// A tile's inputs, with each token's chunks permuted as in shared_tile.cuh.
template <int TOKENS> struct input_tile {
    uint4 chunks[TOKENS][ROW_CHUNKS];

    __device__ const uint4 *at(unsigned token, unsigned chunk) const {
        return &chunks[token][chunk ^ token % 8];
    }

    __device__ void fetch(const gb_linear_job &job, const unit &of, int tile) {
        auto chunk = static_cast<int>(threadIdx.x % ROW_CHUNKS);
        int column = tile * GB_TILE_COLUMNS + chunk * GB_CHUNK;
        int64_t stride = int64_t{job.every} * job.weights.columns;
#pragma unroll
        for (int first = 0; first < TOKENS; first += GROUP_THREADS / ROW_CHUNKS) {
            int token = first + static_cast<int>(threadIdx.x / ROW_CHUNKS);
            bool inside = token < of.tokens && column < job.weights.columns;
            const uint16_t *from =
                job.input + (inside ? (of.first_token + token) * stride + column : 0);
            copy_quad(&chunks[token][chunk ^ token % 8], reinterpret_cast<const uint4 *>(from),
                      inside);
        }
        commit_copies();
    }
};

template <typename Tile, int TOKENS>
__device__ void multiply_on_tensor_cores(float *sums, const Tile (&weights)[STRIPS],
                                         const input_tile<TOKENS> &inputs) {
    unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int k = 0; k < TILE_FRAGMENTS; k++) {
        uint32_t a[STRIPS][4];
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            weights[strip].fragment(k, a[strip]);
        }
        uint32_t own = shared_address(inputs.at(lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2));
#pragma unroll
        for (int token = 0; token < TOKENS; token += 16) {
            uint32_t b[4];
            ldmatrix_x4(b, own + token * TILE_ROW_BYTES);
#pragma unroll
            for (int strip = 0; strip < STRIPS; strip++) {
                float *to = sums + (strip * TOKENS + token) / 2;
                mma<Tile::DTYPE>(to, a[strip], b);
                mma<Tile::DTYPE>(to + 4, a[strip], b + 2);
            }
        }
    }
}

// The sums lie as above. The four lanes that have a row's weights pass them round.
template <typename Tile, int TOKENS>
__device__ void multiply_on_cuda_cores(float *sums, const Tile (&weights)[STRIPS],
                                       const input_tile<TOKENS> &inputs) {
    unsigned first_token = threadIdx.x % 4 * 2;
#pragma unroll
    for (int chunk = 0; chunk < ROW_CHUNKS; chunk++) {
        float2 own[2 * STRIPS];
#pragma unroll
        for (int row = 0; row < 2 * STRIPS; row++) {
            float2 scales = weights[row / 2].row_scales();
            float scale = row % 2 == 0 ? scales.x : scales.y;
            float2 pair = weights[row / 2].unscaled_floats(row % 2, chunk);
            own[row] = {pair.x * scale, pair.y * scale};
        }
#pragma unroll 1
        for (int source = 0; source < 4; source++) {
            float2 pairs[2 * STRIPS];
#pragma unroll
            for (int row = 0; row < 2 * STRIPS; row++) {
                pairs[row] = {__shfl_sync(~0U, own[row].x, source, 4),
                              __shfl_sync(~0U, own[row].y, source, 4)};
            }
#pragma unroll
            for (int i = 0; i < TOKENS / 4; i++) {
                const uint4 *from = inputs.at(first_token + i % 2, chunk) + i / 2 * 8 * ROW_CHUNKS;
                float2 input =
                    unpack_pair<Tile::FORMAT>(reinterpret_cast<const uint32_t *>(from)[source]);
#pragma unroll
                for (int row = 0; row < 2 * STRIPS; row++) {
                    float &sum = sums[row / 2 * TOKENS / 2 + i / 2 * 4 + row % 2 * 2 + i % 2];
                    sum = fmaf(pairs[row].x, input.x, fmaf(pairs[row].y, input.y, sum));
                }
            }
        }
    }
}

// A block for each unit.
template <gb_weights_format WEIGHTS, int TOKENS>
__global__ __launch_bounds__(GROUP_THREADS) void mma_linear(gb_linear_job job, unit_plan plan) {
    using tile = weights_tile<WEIGHTS>;
    using ending = group_ending<tile::FORMAT, STRIPS, TOKENS>;
    __shared__ input_tile<TOKENS> inputs[2];
    __shared__ typename ending::shared ending_memory;
    await_previous_kernel();
    let_next_kernel_start();
    if (static_cast<int>(blockIdx.x) >= count_units(job, plan)) {
        return;
    }
    unit own = unit::at(job, plan, static_cast<int>(blockIdx.x), 0);
    int strips = gb_weights_strips(&job.weights);
    int strip_tiles = gb_weights_strip_tiles(&job.weights);
    int first_strip = own.first_row / GB_STRIP_ROWS + warp_index() * STRIPS;
    int first = own.split * plan.steps;
    int end = min(first + plan.steps, strip_tiles);

    tile next[STRIPS];
    auto fetch = [&](int index) {
#pragma unroll
        for (int i = 0; i < STRIPS; i++) { // past the last strip, it is read again
            int64_t strip = own.matrix * strips + min(first_strip + i, strips - 1);
            next[i].fetch(job.weights.tiles + (strip * strip_tiles + index) * tile::BYTES);
        }
        inputs[index % 2].fetch(job, own, index);
    };
    if (first < end) {
        fetch(first);
    }
    ending group = {job, ending_memory, 0};
    group.share_tokens(own);
    float sums[ending::SUMS] = {};
#pragma unroll 1
    for (int index = first; index < end; index++) {
        tile now[STRIPS] = {next[0], next[1]};
        await_copies<0>();
        if (index + 1 < end) {
            fetch(index + 1);
        }
        if constexpr (tile::TENSOR_CORES) {
            multiply_on_tensor_cores(sums, now, inputs[index % 2]);
        } else if constexpr (TOKENS <= 64) {
            multiply_on_cuda_cores(sums, now, inputs[index % 2]);
        }
    }
    group.end(own, 0, 1, sums);
}

} // namespace

GB_LAUNCHER gb_launch_mma_linear(cudaStream_t stream, const gb_linear_job *job) {
    unit_plan plan = plan_units(*job, 1);
    dim3 grid(plan.down * plan.across * job->tiling.splits);
    return with_weights(job->weights.format, [&](auto format) {
        constexpr gb_weights_format WEIGHTS = decltype(format)::VALUE;
        auto *kernel = job->tiling.tokens == 16   ? mma_linear<WEIGHTS, 16>
                       : job->tiling.tokens == 64 ? mma_linear<WEIGHTS, 64>
                                                  : mma_linear<WEIGHTS, 128>;
        return launch_kernel(stream, kernel, {grid, GROUP_THREADS}, job->settings.overlap, *job,
                             plan);
    });
}
