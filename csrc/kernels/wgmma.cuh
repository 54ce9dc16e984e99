// wgmma: four warps multiply 64 rows of A by 256 rows of B, over 32 bytes of k, asynchronously.
//
// Both operands are in shared memory, laid out as in shared_tile.cuh.
// Warp w holds rows 16w to 16w + 15 of D, as 32 tiles of 8 columns laid out as in mma.cuh.
#pragma once

#include "kernels/mma.cuh"
#include "kernels/shared_tile.cuh"

#define GB_FIRST_64_OPERANDS                                                                       \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                       \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "             \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "             \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GB_NEXT_64_OPERANDS                                                                        \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "             \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "             \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, "   \
    "%127"
#define GB_4_SUMS(kind, i) kind(d[i]), kind(d[(i) + 1]), kind(d[(i) + 2]), kind(d[(i) + 3])
#define GB_16_SUMS(kind, i)                                                                        \
    GB_4_SUMS(kind, i), GB_4_SUMS(kind, (i) + 4), GB_4_SUMS(kind, (i) + 8),                        \
        GB_4_SUMS(kind, (i) + 12)
#define GB_64_SUMS(kind, i)                                                                        \
    GB_16_SUMS(kind, i), GB_16_SUMS(kind, (i) + 16), GB_16_SUMS(kind, (i) + 32),                   \
        GB_16_SUMS(kind, (i) + 48)

#define GB_WGMMA_128_SUMS(k_and_types, options, kind)                                              \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %130, 0;\n"                                   \
                 "wgmma.mma_async.sync.aligned.m64n256" k_and_types " {" GB_FIRST_64_OPERANDS      \
                 ", " GB_NEXT_64_OPERANDS "}, %128, %129, add" options "; }"                       \
                 : GB_64_SUMS(kind, 0), GB_64_SUMS(kind, 64)                                       \
                 : "l"(a), "l"(b), "r"(static_cast<int>(add))                                      \
                 : "memory")

constexpr int WGMMA_SLICE_BYTES = 32;

// The fields, in units of 16 bytes: the address; the distance between groups of 8 rows, from
// bit 32; and from bit 62, the 128-byte swizzle.
__device__ inline uint64_t wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | uint64_t{8 * TILE_ROW_BYTES >> 4} << 32 | uint64_t{1} << 62;
}

// Makes ordinary writes to shared memory visible to the tensor cores and the copy engine.
__device__ inline void async_proxy_fence() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Waits for the 128 threads that name the same barrier. Barrier 0 is __syncthreads'.
__device__ inline void warp_group_barrier(int barrier) {
    asm volatile("bar.sync %0, 128;" ::"r"(barrier) : "memory");
}

// Before the first wgmma, and after the sums have been read or written.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int GROUPS_LEFT> __device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(GROUPS_LEFT) : "memory");
}

// Keeps the compiler from moving a read of a sum above the wait that completes it.
__device__ inline void wgmma_settle(float &sum) { asm volatile("" : "+f"(sum)::"memory"); }
template <typename Sum> __device__ inline void wgmma_settle(Sum &sum) {
    asm volatile("" : "+r"(sum)::"memory");
}

// d = a b^T, plus d if `add`.
template <gb_dtype DTYPE, typename Sum>
__device__ inline void wgmma(Sum *d, uint64_t a, uint64_t b, bool add) {
    if constexpr (DTYPE == GB_DTYPE_TF32) {
        GB_WGMMA_128_SUMS("k8.f32.tf32.tf32", ", 1, 1", "+f");
    } else if constexpr (DTYPE == GB_DTYPE_FP16) {
        GB_WGMMA_128_SUMS("k16.f32.f16.f16", ", 1, 1, 0, 0", "+f");
    } else if constexpr (DTYPE == GB_DTYPE_BF16) {
        GB_WGMMA_128_SUMS("k16.f32.bf16.bf16", ", 1, 1, 0, 0", "+f");
    } else if constexpr (DTYPE == GB_DTYPE_FP8) {
        GB_WGMMA_128_SUMS("k32.f32.e4m3.e4m3", ", 1, 1", "+f");
    } else if constexpr (DTYPE == GB_DTYPE_INT8) {
        GB_WGMMA_128_SUMS("k32.s32.s8.s8", "", "+r");
    } else {
        asm volatile("{ .reg .pred add; setp.ne.b32 add, %66, 0;\n"
                     "wgmma.mma_async.sync.aligned.m64n256k16.f16.f16.f16 {" GB_FIRST_64_OPERANDS
                     "}, %64, %65, add, 1, 1, 0, 0; }"
                     : GB_64_SUMS("+r", 0)
                     : "l"(a), "l"(b), "r"(static_cast<int>(add))
                     : "memory");
    }
}

#define GB_WGMMA_64_SUMS(k_and_types, options)                                                     \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %66, 0;\n"                                    \
                 "wgmma.mma_async.sync.aligned.m64n128" k_and_types " {" GB_FIRST_64_OPERANDS      \
                 "}, %64, %65, add" options "; }"                                                  \
                 : GB_64_SUMS("+f", 0)                                                             \
                 : "l"(a), "l"(b), "r"(static_cast<int>(add))                                      \
                 : "memory")

// The same with 128 rows of B, in fp16, bf16 or fp8.
template <gb_dtype DTYPE>
__device__ inline void wgmma_half(float *d, uint64_t a, uint64_t b, bool add) {
    if constexpr (DTYPE == GB_DTYPE_FP16) {
        GB_WGMMA_64_SUMS("k16.f32.f16.f16", ", 1, 1, 0, 0");
    } else if constexpr (DTYPE == GB_DTYPE_BF16) {
        GB_WGMMA_64_SUMS("k16.f32.bf16.bf16", ", 1, 1, 0, 0");
    } else {
        GB_WGMMA_64_SUMS("k32.f32.e4m3.e4m3", ", 1, 1");
    }
}
