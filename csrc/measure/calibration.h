/* Measures what timing itself adds to a sample. */
#ifndef GB_MEASURE_CALIBRATION_H
#define GB_MEASURE_CALIBRATION_H

#include "measure/benchmark.h"

/* How much longer a kernel seems when it is timed alone, as the run's job is and after any flush,
 * than among many in a graph. Every sample includes this once. */
bool gb_calibration_lone_launch(gb_run *run, double *overhead_s);

#endif
