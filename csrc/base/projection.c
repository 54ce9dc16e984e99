#include "base/projection.h"

enum { MAX_STRIP = 1024, ROW_STRIP = 4 };

/* Sums a strip of rows of one matrix, column by column. Inlined with a constant format and row
 * stride, so that the compiler vectorises the inner loop. */
static inline __attribute__((always_inline)) void
sum_strip(const gb_matrix *matrix, gb_format format, const char *corner, int64_t row_stride,
          int64_t rows, const gb_moment *weights, gb_moment *out) {
    double sums[MAX_STRIP];
    double squares[MAX_STRIP];
    for (int64_t row = 0; row < rows; row++) {
        sums[row] = squares[row] = out[row].peak = 0;
    }
    int64_t segment = gb_ceil_div(matrix->columns, GB_PROJECTION_SEGMENTS);
    for (int64_t first = 0; first < matrix->columns; first += segment) {
        int64_t end = gb_min(first + segment, matrix->columns);
        for (int64_t column = first; column < end; column++) {
            const char *top = corner + column * matrix->column_stride;
            gb_moment weight = weights[column];
            for (int64_t row = 0; row < rows; row++) {
                double value = gb_format_load(format, top + row * row_stride);
                sums[row] += value * weight.sum;
                squares[row] += value * value * weight.squares;
            }
        }
        for (int64_t row = 0; row < rows; row++) {
            double size = fabs(sums[row]);
            out[row] =
                (gb_moment){sums[row], squares[row], size > out[row].peak ? size : out[row].peak};
        }
    }
}

void gb_projection_compute(const gb_projection *projection, int64_t first, int64_t count) {
    const gb_matrix *matrix = &projection->matrix;
    for (int64_t end = first + count; first < end;) {
        int64_t index = projection->first_row + first;
        gb_position at = {.batch = index / matrix->rows, .row = index % matrix->rows};
        int64_t rows = gb_min(gb_min(end - first, matrix->rows - at.row),
                              matrix->by_rows ? ROW_STRIP : MAX_STRIP);
        const char *corner = gb_matrix_element(matrix, at);
        const gb_moment *weights = projection->weights + at.batch * projection->weights_per_batch;
        gb_moment *out = projection->out + first;

        if (matrix->format == GB_FORMAT_F32 && !matrix->by_rows) {
            sum_strip(matrix, GB_FORMAT_F32, corner, sizeof(float), rows, weights, out);
        } else if (matrix->format == GB_FORMAT_F64 && !matrix->by_rows) {
            sum_strip(matrix, GB_FORMAT_F64, corner, sizeof(double), rows, weights, out);
        } else if (matrix->format == GB_FORMAT_F32 && rows == ROW_STRIP) {
            sum_strip(matrix, GB_FORMAT_F32, corner, matrix->row_stride, ROW_STRIP, weights, out);
        } else if (matrix->format == GB_FORMAT_F64 && rows == ROW_STRIP) {
            sum_strip(matrix, GB_FORMAT_F64, corner, matrix->row_stride, ROW_STRIP, weights, out);
        } else {
            sum_strip(matrix, matrix->format, corner, matrix->row_stride, rows, weights, out);
        }
        first += rows;
    }
}
