/* A benchmark's parameters, read strictly: a misspelt name must not measure something else.
 *
 * Each reader returns `absent` for a parameter that was not given. For one of the wrong type it
 * sets the context's error and returns `absent` too, so a caller reads all that it takes without
 * testing each. gb_params_require_read then fails for that, or for one that nobody read.
 */
#ifndef GB_BASE_PARAMS_H
#define GB_BASE_PARAMS_H

#include "base/context.h"
#include "base/record.h"

typedef struct {
    gb_context *context;
    const gb_record *given;
    bool read[GB_MAX_FIELDS];
} gb_params;

bool gb_params_flag(gb_params *params, const char *key, bool absent);
int64_t gb_params_integer(gb_params *params, const char *key, int64_t absent);
int gb_params_int(gb_params *params, const char *key, int absent);

/* Takes an integer too. */
double gb_params_real(gb_params *params, const char *key, double absent);
const char *gb_params_text(gb_params *params, const char *key, const char *absent);

/* The index of the text in `choices`. Any other text is an error. */
int gb_params_choice(gb_params *params, const char *key, const char *const *choices, int count,
                     int absent);

/* These are empty, or NULL, if absent. They stay valid as long as the record does. */
gb_integers gb_params_integers(gb_params *params, const char *key);
gb_bytes gb_params_bytes(gb_params *params, const char *key);
const gb_matrix *gb_params_matrix(gb_params *params, const char *key);

bool gb_params_require_read(const gb_params *params, const char *benchmark);

#endif
