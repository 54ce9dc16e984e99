#include "measure/calls.h"

#include "base/clock.h"
#include "device/gpu.h"

#include <stdatomic.h>

enum { MOST_CALLS = 64, TRIES = 5 };

/* The calls of one sample take the host about this long at most, and a call this long is made only
 * a few times. */
static const double BATCH_S = 2e-3;
static const double LONG_CALL_S = 0.05;

/* A kernel holds the stream, and must stay clear of a display's watchdog. */
static const double LONGEST_LEAD_S = 0.25;

/* The host learns within this time that the GPU is idle. */
static const double WAKE_S = 30e-6;

/* Each kernel adds more than this to a lap, and many cards round a lap to the second figure. */
static const double LEAST_KERNEL_S = 0.4e-6;
static const double EVENT_TICK_S = 1.1e-6;

static bool make_calls(const gb_job *job, int64_t calls) {
    for (int64_t call = 0; call < calls; call++) {
        GB_TRY(job->enqueue(job->state, 0));
    }
    return true;
}

/* The least of a few tries, each from an idle GPU. */
static bool time_on_host(gb_run *run, int64_t calls, int tries, gb_call_profile *profile) {
    profile->host_s = profile->wall_s = INFINITY;
    for (int i = 0; i < tries; i++) {
        GB_CUDA(&run->context, cudaDeviceSynchronize());
        double started_s = gb_clock_now_s();
        GB_TRY(make_calls(&run->job, calls));
        profile->host_s = fmin(profile->host_s, (gb_clock_now_s() - started_s) / (double)calls);
        GB_CUDA(&run->context, cudaDeviceSynchronize());
        profile->wall_s = fmin(profile->wall_s, (gb_clock_now_s() - started_s) / (double)calls);
        GB_TRY(gb_context_poll(&run->context));
    }
    return true;
}

/* A gate opens at a time and never on a signal, so a call that waits for it cannot deadlock. */
typedef struct {
    _Atomic double opens_s;
} gate;

static void wait_at_gate(void *argument) {
    gate *self = argument;
    while (gb_clock_now_s() < atomic_load(&self->opens_s)) {
        gb_clock_sleep(100e-6);
    }
}

typedef struct {
    double lap_s;
    uint32_t grids;
    bool waited; /* the calls outlasted the hold each time */
} held_calls;

/* Makes the calls while the stream is held, for which they have `hold_s`. Work on other streams
 * would stretch the lap, so the hold goes on until that should be done. The lap is the least of a
 * few tries. */
static bool time_on_stream(gb_run *run, const gb_call_profile *profile, int64_t calls, int tries,
                           double hold_s, held_calls *seen) {
    double settle_s =
        fmin(1.25 * (double)calls * (profile->wall_s - profile->host_s), LONGEST_LEAD_S);
    gate *held = gb_context_alloc(&run->context, 1, sizeof *held);
    GB_TRY(held);
    *seen = (held_calls){.lap_s = INFINITY, .waited = true};
    for (int i = 0; i < tries; i++) {
        GB_CUDA(&run->context, cudaDeviceSynchronize());
        atomic_store(&held->opens_s, gb_clock_now_s() + hold_s);
        GB_CUDA(&run->context, cudaLaunchHostFunc(run->device.stream, wait_at_gate, held));
        bool queued = gb_stopwatch_start(run->stopwatch, 0, false, 0) &&
                      make_calls(&run->job, calls) && gb_stopwatch_stop(run->stopwatch, 0);
        double now_s = gb_clock_now_s();
        bool waited = now_s >= atomic_exchange(&held->opens_s, queued ? now_s + settle_s : 0);
        seen->waited = seen->waited && waited;
        gb_lap lap = {0};
        GB_TRY(queued && gb_stopwatch_read(run->stopwatch, 0, &lap));
        seen->lap_s = fmin(seen->lap_s, lap.elapsed_s);
        seen->grids = (uint32_t)gb_max(seen->grids, gb_stopwatch_grids(run->stopwatch, 0));
        GB_TRY(gb_context_poll(&run->context));
    }
    return true;
}

static double time_to_queue_s(const gb_call_profile *profile, int64_t calls) {
    return 2 * profile->host_s * (double)calls + 2e-3;
}

/* Fills in what a held stream shows, and finds whether it gets no work at all. */
static bool study_stream(gb_run *run, int64_t calls, int tries, gb_call_profile *profile,
                         bool *is_empty) {
    held_calls none;
    held_calls made;
    double hold_s = time_to_queue_s(profile, 1);
    GB_TRY(time_on_stream(run, profile, 0, TRIES, time_to_queue_s(profile, 0), &none) &&
           time_on_stream(run, profile, 1, tries, fmin(hold_s, LONGEST_LEAD_S), &made));
    profile->launches = made.grids > none.grids;
    profile->waits = made.waited;
    /* A long call seems to wait even if it never uses the GPU, which only a longer hold shows. */
    bool may_be_idle = hold_s > LONGEST_LEAD_S && !profile->launches;
    GB_TRY((calls == 1 && !may_be_idle) ||
           time_on_stream(run, profile, calls, tries, time_to_queue_s(profile, calls), &made));
    double least_work_s = fmax(LEAST_KERNEL_S * (double)calls, EVENT_TICK_S);
    *is_empty = !made.waited && made.lap_s < none.lap_s + least_work_s;
    profile->waits = profile->waits && !*is_empty;
    profile->stream_s = made.lap_s / (double)calls;
    profile->empty_s = none.lap_s;
    return true;
}

/* The most `wall_s` that the host and the stream can explain. Many calls overlap with their work,
 * and a lone call comes before it. */
static double accounted_s(const gb_call_profile *profile, int64_t calls) {
    double host_s = profile->host_s;
    if (calls == 1) {
        return 1.05 * host_s + 1.25 * profile->stream_s + WAKE_S;
    }
    return 1.25 * fmax(host_s, profile->stream_s) + (host_s + WAKE_S) / (double)calls;
}

bool gb_calls_profile(gb_run *run, gb_call_profile *profile) {
    gb_job *job = &run->job;
    GB_TRY(gb_run_phase(run, "calibration") && time_on_host(run, 1, 1, profile));
    int tries = profile->wall_s < LONG_CALL_S ? TRIES : 1;
    GB_TRY(tries == 1 || time_on_host(run, 1, tries, profile));
    int64_t calls = (int64_t)fmin(ceil(BATCH_S / profile->wall_s), MOST_CALLS);
    bool is_empty = false;
    GB_TRY((calls == 1 || time_on_host(run, calls, tries, profile)) &&
           study_stream(run, calls, tries, profile, &is_empty));

    job->most_runs = profile->waits ? 0 : calls;
    job->lead_s = profile->waits ? 0 : fmin(2 * profile->host_s + 20e-6, LONGEST_LEAD_S);
    profile->elsewhere = is_empty || profile->wall_s > accounted_s(profile, calls);
    profile->is_idle = is_empty && !profile->launches &&
                       profile->wall_s < 1.05 * profile->host_s + WAKE_S / (double)calls;
    return true;
}
