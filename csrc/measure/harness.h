#ifndef GB_MEASURE_HARNESS_H
#define GB_MEASURE_HARNESS_H

#include "measure/benchmark.h"

/* Runs a benchmark from start to end and releases all that it held, whatever happens. Calls from
 * several threads take turns. Fills `run->report`, or fails with the error in `run->context`.
 *
 * Every benchmark takes these parameters: device (an ordinal, or GB_DEVICE_CPU), threads,
 * host_free_bytes, rest_s (before the samples), and those of its gb_sampling_mode. One that is of
 * the wrong type, or that has not been read by the end of `setup`, is an error. */
bool gb_harness_run(const gb_benchmark *benchmark, gb_run *run);

#endif
