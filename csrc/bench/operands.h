/* The matrices of a matmul: their shapes, their memory, and the data that goes in and comes out.
 *
 * Parameters: dtype, m, n, k, batch, alpha, beta, fast_accum, data, seed, and the user's arrays a,
 * b and out. With a beta, `out` is also the matrix C.
 */
#ifndef GB_BENCH_OPERANDS_H
#define GB_BENCH_OPERANDS_H

#include "device/gemm.h"
#include "measure/benchmark.h"

/* Reads the matmul from the parameters; allocates nothing. */
bool gb_operands_describe(gb_run *run, gb_gemm *gemm);

/* The same, with this shape in place of the parameters'. */
bool gb_operands_describe_shape(gb_run *run, int64_t m, int64_t n, int64_t k, gb_gemm *gemm);

/* The size of A, B, C and D together. */
double gb_operands_bytes(const gb_gemm *gemm);

bool gb_operands_allocate(gb_run *run, gb_gemm *gemm);

/* Fills A, B and C, in the matmul's current layout, from the user's arrays or the generator. */
bool gb_operands_load(gb_run *run, const gb_gemm *gemm);

/* Copies D into `out`, if the user gave one. */
bool gb_operands_return(gb_run *run, const gb_gemm *gemm);

bool gb_operands_are_users(gb_run *run);

/* Times A and B coming from pageable memory, as from NumPy arrays, and D going back to it.
 * Reports "transfer_s". */
bool gb_operands_time_transfers(gb_run *run, const gb_gemm *gemm);

#endif
