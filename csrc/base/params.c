#include "base/params.h"

static const char *const TYPE_NAMES[] = {
    [GB_FIELD_FLAG] = "a flag",     [GB_FIELD_INTEGER] = "an integer",
    [GB_FIELD_REAL] = "a number",   [GB_FIELD_TEXT] = "text",
    [GB_FIELD_SERIES] = "a series", [GB_FIELD_INTEGERS] = "a list of integers",
    [GB_FIELD_BYTES] = "bytes",     [GB_FIELD_MATRIX] = "an array",
};

static const gb_field *take(gb_params *params, const char *key, gb_field_type type) {
    const gb_field *field = gb_record_find(params->given, key);
    if (!field) {
        return NULL;
    }
    params->read[field - params->given->fields] = true;
    if (field->type != type && !(type == GB_FIELD_REAL && field->type == GB_FIELD_INTEGER)) {
        gb_context_fail(params->context, GB_ERROR_PARAMETER, "%s must be %s, not %s", key,
                        TYPE_NAMES[type], TYPE_NAMES[field->type]);
        return NULL;
    }
    return field;
}

bool gb_params_flag(gb_params *params, const char *key, bool absent) {
    const gb_field *field = take(params, key, GB_FIELD_FLAG);
    return field ? field->integer != 0 : absent;
}

int64_t gb_params_integer(gb_params *params, const char *key, int64_t absent) {
    const gb_field *field = take(params, key, GB_FIELD_INTEGER);
    return field ? field->integer : absent;
}

int gb_params_int(gb_params *params, const char *key, int absent) {
    int64_t value = gb_params_integer(params, key, absent);
    if (value < INT32_MIN || value > INT32_MAX) {
        (void)GB_FAIL(params->context, GB_ERROR_PARAMETER, "%s must fit in 32 bits", key);
        return absent;
    }
    return (int)value;
}

double gb_params_real(gb_params *params, const char *key, double absent) {
    const gb_field *field = take(params, key, GB_FIELD_REAL);
    if (!field) {
        return absent;
    }
    return field->type == GB_FIELD_REAL ? field->real : (double)field->integer;
}

const char *gb_params_text(gb_params *params, const char *key, const char *absent) {
    const gb_field *field = take(params, key, GB_FIELD_TEXT);
    return field ? field->text : absent;
}

int gb_params_choice(gb_params *params, const char *key, const char *const *choices, int count,
                     int absent) {
    const char *text = gb_params_text(params, key, NULL);
    if (!text) {
        return absent;
    }
    for (int i = 0; i < count; i++) {
        if (strcmp(choices[i], text) == 0) {
            return i;
        }
    }
    gb_context_fail(params->context, GB_ERROR_PARAMETER, "%s cannot be \"%s\"", key, text);
    return absent;
}

gb_integers gb_params_integers(gb_params *params, const char *key) {
    const gb_field *field = take(params, key, GB_FIELD_INTEGERS);
    return field ? field->integers : (gb_integers){0};
}

gb_bytes gb_params_bytes(gb_params *params, const char *key) {
    const gb_field *field = take(params, key, GB_FIELD_BYTES);
    return field ? field->bytes : (gb_bytes){0};
}

const gb_matrix *gb_params_matrix(gb_params *params, const char *key) {
    const gb_field *field = take(params, key, GB_FIELD_MATRIX);
    return field ? &field->matrix : NULL;
}

bool gb_params_require_read(const gb_params *params, const char *benchmark) {
    for (int i = 0; i < params->given->count; i++) {
        if (!params->read[i]) {
            return GB_FAIL(params->context, GB_ERROR_PARAMETER, "%s takes no parameter called %s",
                           benchmark, params->given->fields[i].key);
        }
    }
    return params->context->error == GB_OK;
}
