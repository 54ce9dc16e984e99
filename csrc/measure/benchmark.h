/* What a benchmark declares, and what it is given.
 *
 * A benchmark reads no clock and frees nothing. The harness calls, in order:
 *
 *   setup  allocate, make the data, describe the job and count its work
 *   tune   optional: choose among ways of doing the job
 *   ...    the job, to warm up
 *   poison spoil the output, so that the check sees only what the timed runs wrote
 *   ...    the job, timed
 *   inspect in place of poison, makes it a sustained load: says now and then if all is still well
 *   check  measure the output's error; the harness judges it. The user's own code has none,
 *          and is sampled until it is stable, `reps` times at most
 *   finish optional: hand the output over, once it has passed
 */
#ifndef GB_MEASURE_BENCHMARK_H
#define GB_MEASURE_BENCHMARK_H

#include "base/record.h"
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
    gb_timing timing;
    double lead_s; /* for each run, the stream is held back this long while the host queues it */
    int64_t most_runs; /* in a sample; 0 leaves that to the sampler */
    double overhead_s; /* taken off each sample */
} gb_job;

typedef struct {
    double error, tolerance; /* it passes if error <= tolerance, which NaN never is */
    char where[200];         /* for the message if it fails */
} gb_check;

/* Keeps the worst error so far, and a NaN for good. */
GB_INLINE void gb_check_note(gb_check *check, double error) {
    check->error = error > check->error || isnan(error) ? error : check->error;
}

/* Starts out zeroed, apart from `params`, `report` and the context's watcher. */
typedef struct {
    gb_context context;
    const gb_record *params;
    gb_record *report;
    gb_device device;
    gb_stopwatch *stopwatch;

    gb_job job;          /* `setup` fills in these three */
    double flops, bytes; /* of one run; NaN where the benchmark does not count them */

    const char *phase;
    double phase_started_s;
} gb_run;

typedef struct {
    const char *name;
    size_t state_bytes; /* the state starts out zeroed */
    bool needs_gpu;
    bool (*setup)(gb_run *, void *state);
    bool (*tune)(gb_run *, void *state);
    bool (*poison)(gb_run *, void *state);
    bool (*inspect)(gb_run *, void *state, bool *correct);
    bool (*check)(gb_run *, void *state, gb_check *);
    bool (*finish)(gb_run *, void *state);
} gb_benchmark;

/* Books the time from now until the next phase under "phases_s.<name>", or nowhere for NULL. */
bool gb_run_phase(gb_run *run, const char *name);

#endif
