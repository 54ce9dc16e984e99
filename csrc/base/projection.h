/* A matrix times a vector, in float64, with the magnitudes needed to judge rounding errors.
 * This is the one primitive behind the check of a matmul (measure/verify.h). */
#ifndef GB_BASE_PROJECTION_H
#define GB_BASE_PROJECTION_H

#include "base/matrix.h"

/* One entry of a vector. The output of one projection can weigh the next. */
typedef struct {
    double sum;     /* of element x weight.sum */
    double squares; /* of element^2 x weight.squares */
    double peak;    /* largest |running sum|, looked at GB_PROJECTION_SEGMENTS times or more */
} gb_moment;

enum {
    GB_PROJECTION_SEGMENTS = 16,
    GB_PROJECTION_MAX_ROWS = 1 << 14,
    GB_PROJECTION_SCRATCH = GB_PROJECTION_MAX_ROWS * GB_PROJECTION_SEGMENTS,
};

typedef struct {
    gb_matrix matrix;
    int64_t first_row, rows;   /* counted through the whole batch; GB_PROJECTION_MAX_ROWS at most */
    const gb_moment *weights;  /* one for each column */
    int64_t weights_per_batch; /* 0 when the whole batch shares them */
    gb_moment *out;            /* `rows` entries */
    gb_moment *scratch;        /* GB_PROJECTION_SCRATCH entries, for the GPU's partial sums */
} gb_projection;

#ifndef __cplusplus
/* Computes out[first, first + count) in host memory. */
void gb_projection_compute(const gb_projection *projection, int64_t first, int64_t count);
#endif

#endif
