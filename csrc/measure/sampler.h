/* The one timing loop. A sample is `runs` back-to-back runs of a job, and its time is their mean.
 */
#ifndef GB_MEASURE_SAMPLER_H
#define GB_MEASURE_SAMPLER_H

#include "measure/benchmark.h"

typedef struct {
    gb_run *run;
    gb_job job;
    int64_t runs;
    struct CUgraphExec_st *graph; /* owned by the run's context; NULL if the job is not replayed */
} gb_sampler;

/* Allocates the `flush_memory` of the run's job, if that has `flush_bytes`. */
bool gb_sampler_allocate_flush(gb_run *run);

bool gb_sampler_prepare(gb_run *run, const gb_job *job, int64_t runs, gb_sampler *sampler);

/* Runs the job to find how long it takes, and prepares samples of at least about `sample_s`. */
bool gb_sampler_fit(gb_run *run, const gb_job *job, double sample_s, gb_sampler *sampler,
                    double *run_s);

/* Takes `warmup` samples and drops them, calls `between` if there is one, and takes `count`. */
bool gb_sampler_take(const gb_sampler *sampler, int64_t warmup, bool (*between)(gb_run *, void *),
                     gb_lap *laps, int64_t count);

/* Takes up to `*count` samples, until their mean is as sure as the parameter `noise` asks or
 * `seconds` are up, and reports which it was. */
bool gb_sampler_take_until_stable(const gb_sampler *sampler, double run_s, gb_lap *laps,
                                  int64_t *count);

/* Times a single run, for sizing work by time. */
bool gb_sampler_once(gb_run *run, const gb_job *job, double *run_s);

enum { GB_MOST_MEDIAN_LAPS = 15 };

/* The median time of a run, from `count` samples of `runs` each. */
bool gb_sampler_median(gb_run *run, const gb_job *job, int64_t runs, int64_t count, double *run_s);

/* For a job that is one kernel with a loop: sets the `passes` that it reads, so that it runs for a
 * few milliseconds. The launch is then a thousandth of that, and a watchdog is far away. */
bool gb_sampler_fit_passes(gb_run *run, int *passes);

#endif
