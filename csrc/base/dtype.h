/* The dtypes that users name, and the facts about each number format. */
#ifndef GB_BASE_DTYPE_H
#define GB_BASE_DTYPE_H

#include "base/format.h"

typedef enum {
    GB_DTYPE_FP64,
    GB_DTYPE_FP32,
    GB_DTYPE_TF32,
    GB_DTYPE_FP16,
    GB_DTYPE_FP16_ACC16,
    GB_DTYPE_BF16,
    GB_DTYPE_FP8,
    GB_DTYPE_INT8,
    GB_DTYPE_COUNT
} gb_dtype;

typedef struct {
    const char *name;
    gb_format input, accumulator, output;
    int min_capability; /* major * 10 + minor of the first GPU that computes in it */
} gb_dtype_facts;

typedef struct {
    const char *name;
    double roundoff;        /* largest relative error of one rounding; 0 for integers */
    double lowest, highest; /* the values that gpubench accepts */
    double smallest;        /* below this, errors are absolute rather than relative */
} gb_format_facts;

#ifndef __cplusplus
extern const gb_dtype_facts GB_DTYPES[GB_DTYPE_COUNT];
extern const gb_format_facts GB_FORMATS[];

/* GB_DTYPE_COUNT for a name that is not in the table. */
gb_dtype gb_dtype_find(const char *name);

/* Whether storing `value` loses no more than a rounding; integers must be exact. */
bool gb_format_holds(gb_format format, double value);
#endif

#endif
