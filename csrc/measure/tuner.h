/* Picks the fastest of several ways to do a job, within a time budget.
 *
 * The winner's times here hold some luck and are never reported; the harness times it afresh.
 */
#ifndef GB_MEASURE_TUNER_H
#define GB_MEASURE_TUNER_H

#include "measure/benchmark.h"

enum { GB_MAX_CANDIDATES = 64 };

typedef struct {
    gb_job job;
    int count; /* likeliest first, as the budget may not reach the last */
    /* Makes the job use a candidate, and returns the work that one run of it then does. */
    double (*select)(void *state, int candidate);
    double budget_s;
} gb_search;

/* Leaves the winner selected, and reports how many candidates were timed. */
bool gb_tuner_choose(gb_run *run, const gb_search *search, int *winner);

#endif
