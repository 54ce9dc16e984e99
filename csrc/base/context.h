/* What every fallible call needs: somewhere to put its error, someone to own what it acquires,
 * and someone to ask whether to go on.
 *
 * A function that returns bool returns false after it has set the context's error. It frees
 * nothing on the way out, because the context owns every resource and releases them in reverse.
 */
#ifndef GB_BASE_CONTEXT_H
#define GB_BASE_CONTEXT_H

#include "base/portable.h"

#define GB_TRY(call)                                                                               \
    do {                                                                                           \
        if (!(call)) {                                                                             \
            return false;                                                                          \
        }                                                                                          \
    } while (0)

/* Records an error and evaluates to false: `return GB_FAIL(...)`. */
#define GB_FAIL(context, kind, ...) (gb_context_fail(context, kind, __VA_ARGS__), false)

typedef enum {
    GB_OK,
    GB_ERROR_ARGUMENT,  /* the user's mistake */
    GB_ERROR_PARAMETER, /* the calling code's mistake */
    GB_ERROR_UNAVAILABLE,
    GB_ERROR_UNSUPPORTED,
    GB_ERROR_MEMORY,
    GB_ERROR_DEVICE,
    GB_ERROR_VERIFICATION,
    GB_ERROR_INTERRUPTED,
} gb_error;

typedef struct {
    const char *stage;
    int64_t done;
    int64_t total;            /* 0 when the stage has no known length */
    double tflops, clock_mhz; /* the latest of a sustained load; 0 otherwise */
} gb_progress;

enum { GB_MAX_RESOURCES = 512 };

/* Starts out zeroed, apart from the optional `watch`, `call` and `watcher`. */
typedef struct {
    gb_error error;
    char message[640];

    struct {
        void (*release)(void *);
        void *handle;
    } resources[GB_MAX_RESOURCES];
    int resource_count;

    bool (*watch)(void *watcher, const gb_progress *); /* returns false to interrupt */
    bool (*call)(void *watcher); /* the function that user_function times; false if it failed */
    void *watcher;
    gb_progress progress;
    double watched_at_s;
    bool stop_requested; /* the watcher wants a sustained load to end now, with the result so far */
} gb_context;

/* The first error wins: later ones are usually its consequences. */
void gb_context_fail(gb_context *context, gb_error error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes over `handle`, even on failure. */
bool gb_context_own(gb_context *context, void (*release)(void *), void *handle);

/* Zeroed memory that the context owns, or NULL with the error set. */
void *gb_context_alloc(gb_context *context, int64_t count, size_t item_bytes);

/* Releases, newest first, all that was acquired since `resource_count` was `mark`. */
void gb_context_release(gb_context *context, int mark);

/* Reports progress and fails if the user has interrupted. Cheap enough to call in any loop. */
bool gb_context_poll(gb_context *context);
void gb_context_stage(gb_context *context, const char *stage, int64_t total);

/* Sleeps, but stays interruptible. */
bool gb_context_rest(gb_context *context, double duration_s);

#endif
