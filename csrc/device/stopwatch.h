/* Times laps of work, with CUDA events on a GPU or with the host's clock.
 *
 * Two laps can be in flight, so the next is queued while the last is read and the GPU never waits
 * for the host. Lap n must be read before lap n + 2 starts.
 */
#ifndef GB_DEVICE_STOPWATCH_H
#define GB_DEVICE_STOPWATCH_H

#include "device/device.h"

typedef struct gb_stopwatch gb_stopwatch;

typedef struct {
    double elapsed_s;
    double clock_mhz; /* mean SM clock over the lap; NaN when timed by the host */
} gb_lap;

/* The context owns the stopwatch. */
bool gb_stopwatch_open(gb_device *device, gb_stopwatch **stopwatch);

/* A lap `on_host` is wall-clock time, from an idle device until all of its work is done.
 * Otherwise, the device waits `lead_s` before the lap starts. */
bool gb_stopwatch_start(gb_stopwatch *stopwatch, int64_t lap, bool on_host, double lead_s);
bool gb_stopwatch_stop(gb_stopwatch *stopwatch, int64_t lap);
bool gb_stopwatch_read(gb_stopwatch *stopwatch, int64_t lap, gb_lap *reading);

/* For a lap on the GPU that has been read. It is higher than an empty lap's if a kernel was
 * launched meanwhile on any stream, other than from a graph. */
uint32_t gb_stopwatch_grids(const gb_stopwatch *stopwatch, int64_t lap);

/* Call it after each piece of a long lap: it keeps at most two in the queue, so that an interrupt
 * has little to wait for. */
bool gb_stopwatch_pace(gb_stopwatch *stopwatch);

#endif
