#include "base/record.h"

#include <stdio.h>
#include <stdlib.h>

static int find(const gb_record *record, const char *key) {
    int index = 0;
    while (index < record->count && strcmp(record->fields[index].key, key) != 0) {
        index++;
    }
    return index;
}

static void release(const gb_field *field) {
    if (field->type == GB_FIELD_TEXT) {
        free(field->text);
    } else if (field->type == GB_FIELD_SERIES) {
        free(field->series.values);
    } else if (field->type == GB_FIELD_INTEGERS) {
        free(field->integers.values);
    }
}

/* The emptied field for a key. Without room, a spare that the record never reads. */
static gb_field *claim(gb_record *record, const char *key, gb_field_type type) {
    int index = strlen(key) < sizeof record->fields[0].key ? find(record, key) : GB_MAX_FIELDS;
    gb_field *field = &record->fields[index];
    release(field);
    *field = (gb_field){.type = type};
    (void)snprintf(field->key, sizeof field->key, "%s", key);
    record->incomplete |= index == GB_MAX_FIELDS;
    record->count += index == record->count && index < GB_MAX_FIELDS;
    return field;
}

static void *duplicate(gb_record *record, const void *values, size_t bytes) {
    void *copy = malloc(bytes + 1);
    record->incomplete |= !copy;
    return copy ? memcpy(copy, values, bytes) : NULL;
}

void gb_record_clear(gb_record *record) {
    for (int i = 0; i <= GB_MAX_FIELDS; i++) {
        release(&record->fields[i]);
    }
    memset(record, 0, sizeof *record);
}

void gb_record_set_flag(gb_record *record, const char *key, bool value) {
    claim(record, key, GB_FIELD_FLAG)->integer = value;
}

void gb_record_set_integer(gb_record *record, const char *key, int64_t value) {
    claim(record, key, GB_FIELD_INTEGER)->integer = value;
}

void gb_record_set_real(gb_record *record, const char *key, double value) {
    claim(record, key, GB_FIELD_REAL)->real = value;
}

void gb_record_set_text(gb_record *record, const char *key, const char *value) {
    gb_field *field = claim(record, key, GB_FIELD_TEXT);
    field->text = strdup(value);
    record->incomplete |= !field->text;
}

void gb_record_set_series(gb_record *record, const char *key, const double *values, int64_t count) {
    gb_field *field = claim(record, key, GB_FIELD_SERIES);
    field->series.values = duplicate(record, values, (size_t)count * sizeof *values);
    field->series.count = field->series.values ? count : 0;
}

void gb_record_set_integers(gb_record *record, const char *key, const int64_t *values,
                            int64_t count) {
    gb_field *field = claim(record, key, GB_FIELD_INTEGERS);
    field->integers.values = duplicate(record, values, (size_t)count * sizeof *values);
    field->integers.count = field->integers.values ? count : 0;
}

void gb_record_set_bytes(gb_record *record, const char *key, gb_bytes value) {
    claim(record, key, GB_FIELD_BYTES)->bytes = value;
}

void gb_record_set_matrix(gb_record *record, const char *key, gb_matrix value) {
    claim(record, key, GB_FIELD_MATRIX)->matrix = value;
}

const gb_field *gb_record_find(const gb_record *record, const char *key) {
    int index = find(record, key);
    return index < record->count ? &record->fields[index] : NULL;
}
