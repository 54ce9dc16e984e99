/* Checks every element of a matmul in O(n^2), by Freivalds' method.
 *
 * For a random vector x, D x must equal alpha A (B x) + beta C x. Both sides are computed in
 * float64 from the stored, already rounded operands. Each row's difference is divided by the size
 * of that row's own terms, so one tolerance suits any data. Rounding noise grows with the width of
 * x and a wrong tile does not, so coarse dtypes are checked in narrower bands of columns.
 */
#ifndef GB_MEASURE_VERIFY_H
#define GB_MEASURE_VERIFY_H

#include "device/gemm.h"
#include "measure/benchmark.h"

typedef struct {
    bool tensor_cores;
    bool arbitrary_data; /* the user's: its rounding errors may all point the same way */
} gb_verify_conditions;

/* The device memory that the check will allocate. */
double gb_verify_bytes(double batch, double k);

bool gb_verify_gemm(gb_device *device, const gb_gemm *gemm, gb_verify_conditions conditions,
                    gb_check *check);

#endif
