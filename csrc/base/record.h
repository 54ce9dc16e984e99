/* Named values. A benchmark's parameters arrive in one record and its report leaves in another,
 * so a new benchmark needs no Python glue. A key such as "check.error" nests in Python. */
#ifndef GB_BASE_RECORD_H
#define GB_BASE_RECORD_H

#include "base/matrix.h"

typedef enum {
    GB_FIELD_FLAG,
    GB_FIELD_INTEGER,
    GB_FIELD_REAL, /* NaN stands for unknown */
    GB_FIELD_TEXT,
    GB_FIELD_SERIES,
    GB_FIELD_INTEGERS,
    GB_FIELD_BYTES,
    GB_FIELD_MATRIX,
} gb_field_type;

typedef struct {
    int64_t *values;
    int64_t count;
} gb_integers;

typedef struct {
    const char *data;
    int64_t count;
} gb_bytes;

typedef struct {
    char key[48];
    gb_field_type type;
    union {
        int64_t integer;
        double real;
        char *text;
        struct {
            double *values;
            int64_t count;
        } series;
        gb_integers integers;
        gb_bytes bytes;
        gb_matrix matrix;
    };
} gb_field;

enum { GB_MAX_FIELDS = 64 };

/* Starts out zeroed. It copies texts, series and integers, and borrows bytes and matrices. */
typedef struct {
    gb_field fields[GB_MAX_FIELDS + 1];
    int count;
    bool incomplete; /* a write found no room; whoever reads the record must then fail */
} gb_record;

void gb_record_clear(gb_record *record);

/* Writing a key again replaces its value. */
void gb_record_set_flag(gb_record *record, const char *key, bool value);
void gb_record_set_integer(gb_record *record, const char *key, int64_t value);
void gb_record_set_real(gb_record *record, const char *key, double value);
void gb_record_set_text(gb_record *record, const char *key, const char *value);
void gb_record_set_series(gb_record *record, const char *key, const double *values, int64_t count);
void gb_record_set_integers(gb_record *record, const char *key, const int64_t *values,
                            int64_t count);
void gb_record_set_bytes(gb_record *record, const char *key, gb_bytes value);
void gb_record_set_matrix(gb_record *record, const char *key, gb_matrix value);

/* NULL if the key is missing. */
const gb_field *gb_record_find(const gb_record *record, const char *key);

#endif
