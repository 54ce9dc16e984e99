/* Sampling for a length of time, in memory that does not grow with it.
 *
 * A sample is the mean of the runs in a window of about a tenth of a second. When there are
 * GB_MAX_WINDOWS of them, neighbours merge, and later windows are twice as long.
 */
#ifndef GB_MEASURE_SUSTAINED_H
#define GB_MEASURE_SUSTAINED_H

#include "measure/sampler.h"

enum { GB_MAX_WINDOWS = 1024 };

/* Runs until the parameter `seconds` is up, the watcher asks it to stop, or the benchmark's
 * `inspect` finds a fault. Reports when each window ended, and the burst before the first. */
bool gb_sustained_take(const gb_sampler *sampler, const gb_benchmark *benchmark, double run_s,
                       gb_lap *windows, int64_t *count);

#endif
