/* What a benchmark declares, and what it is given.
 *
 * A benchmark reads no clock and frees nothing. The harness calls, in order:
 *
 *   setup  read every parameter, allocate, make the data, describe the job and count its work
 *   tune   optional: choose among ways of doing the job
 *   ...    the job, to warm up
 *   poison spoil the output, so that the check sees only what the timed runs wrote
 *   ...    the job, timed
 *   check  measure the output's error; the harness judges it. The user's own code has none.
 *   finish optional: hand the output over, once it has passed
 */
#ifndef GB_MEASURE_BENCHMARK_H
#define GB_MEASURE_BENCHMARK_H

#include "base/params.h"
#include "device/stopwatch.h"

/* On the CPU, all three are the host's clock. */
typedef enum {
    GB_TIME_GRAPH,  /* device time, replayed from a CUDA graph so that launches cost nothing */
    GB_TIME_STREAM, /* device time, launched one by one */
    GB_TIME_HOST,   /* wall-clock time until the device is idle */
} gb_timing;

typedef struct {
    void *state;
    /* Queues one piece of one run. A run that would be long is cut into pieces, so that no kernel
     * nears a display watchdog and Ctrl-C has little to wait for. */
    bool (*enqueue)(void *state, int64_t piece);
    int64_t pieces;
    /* Optional and untimed, before every sample. With it, a sample is always a single run. */
    bool (*reset)(void *state);
    /* Likewise: this much other memory is written, so that the run finds the cache cold. */
    int64_t flush_bytes;
    void *flush_memory;
    gb_timing timing;
    double lead_s;  /* for each run, the stream is held back this long while the host queues it */
    double pause_s; /* between samples, where a few in a row would reach the power limit */
    int64_t most_runs; /* in a sample; 0 leaves that to the sampler */
    double overhead_s; /* taken off each sample */
} gb_job;

/* A looser check would pass wrong answers, so the harness allows no more, whatever is asked. */
#define GB_MAX_TOLERANCE 0.1

typedef struct {
    double error, tolerance; /* relative; the tolerance is what rounding can explain. NaN fails. */
    char where[280];         /* for the message if it fails */
} gb_check;

/* Keeps the worst error so far, and a NaN for good. */
GB_INLINE void gb_check_note(gb_check *check, double error) {
    check->error = error > check->error || isnan(error) ? error : check->error;
}

/* For an exact check of each thread's result: the error is the share of them that are wrong. */
void gb_check_threads(gb_check *check, int64_t wrong, int64_t threads);

/* How many samples the harness takes, and the parameters that it reads for that. */
typedef enum {
    GB_SAMPLE_FIXED,        /* `reps`, after `warmup`, and after `soak_s` of checked runs */
    GB_SAMPLE_UNTIL_STABLE, /* until within `noise`, for `seconds` and `reps` at most; no poison */
    GB_SAMPLE_SUSTAINED,    /* for `seconds`, with `inspect` now and then in place of poison */
    GB_SAMPLE_IN_TURNS,     /* the runs that `next` prepares and checks, for about `seconds` */
} gb_sampling_mode;

/* One run of a job that has several parts, of which there are eight at most. */
typedef struct {
    const char *part; /* one pointer for each; NULL when there are no more runs */
    double bytes;
    double last_s; /* from the harness: how long the run before it took */
} gb_turn;

typedef struct {
    int64_t reps;
    int64_t warmup; /* negative leaves it to the harness */
    double rest_s, seconds, noise, soak_s;
    double idle_s;           /* of a sustained load, after each tenth of a second of work */
    int64_t runs_per_sample; /* known once the samples have been taken */
} gb_sampling;

/* Starts out zeroed, apart from `params.given`, `report` and the context's watcher. */
typedef struct {
    gb_context context;
    gb_params params;
    gb_sampling sampling;
    gb_record *report;
    gb_device device;
    gb_stopwatch *stopwatch;

    gb_job job;          /* `setup` fills in these three */
    double flops, bytes; /* of one run; NaN where the benchmark does not count them */

    bool has_evidence; /* of a fault, which the report must keep even if the GPU then fails */

    const char *phase;
    double phase_started_s;
} gb_run;

typedef struct {
    const char *name;
    size_t state_bytes; /* the state starts out zeroed */
    bool needs_gpu;
    gb_sampling_mode sampling;
    bool (*setup)(gb_run *, void *state);
    bool (*tune)(gb_run *, void *state);
    bool (*poison)(gb_run *, void *state);
    bool (*inspect)(gb_run *, void *state, bool *correct);
    bool (*next)(gb_run *, void *state, double elapsed_s, gb_turn *);
    bool (*check)(gb_run *, void *state, gb_check *);
    bool (*finish)(gb_run *, void *state);
} gb_benchmark;

/* Books the time from now until the next phase under "phases_s.<name>", or nowhere for NULL. */
bool gb_run_phase(gb_run *run, const char *name);

#endif
