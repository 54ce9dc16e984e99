/* Studies a job that launches its own work, to decide how it is to be timed. */
#ifndef GB_MEASURE_CALLS_H
#define GB_MEASURE_CALLS_H

#include "measure/benchmark.h"

typedef struct {
    double host_s;   /* until a call returns */
    double wall_s;   /* for each of many calls, until the whole GPU is idle */
    double stream_s; /* for each, on the device's stream, with the calls queued beforehand */
    double empty_s;  /* of a lap with no call in it */
    bool launches;   /* a call launches a kernel on some stream; graphs and copies are not seen */
    bool waits;      /* a call does not return until the GPU has caught up */
    bool elsewhere;  /* some or all of the work is not on the stream */
    bool is_idle;    /* no stream seems to get any */
} gb_call_profile;

/* Also sets the job's `lead_s` and `most_runs`. */
bool gb_calls_profile(gb_run *run, gb_call_profile *profile);

#endif
