#include "measure/sampler.h"

#include "base/clock.h"
#include "device/gpu.h"
#include "measure/statistics.h"

/* A graph takes some microseconds a node to build, so this bounds that to milliseconds. */
enum { MAX_GPU_RUNS = 1000, MAX_CPU_RUNS = 100000 };

/* Start-up costs cannot distort a run this long enough to matter for fitting. */
static const double SETTLED_S = 0.02;

/* The deadline is looked at between batches, so the stream is held no longer than this in one. */
static const double BATCH_LEAD_S = 0.1;

static const double LOOP_S = 4e-3;
enum { MAX_PASSES = 1 << 20, BATCH_LAPS = 10 };

static bool enqueue_runs(void *argument) {
    const gb_sampler *sampler = argument;
    const gb_job *job = &sampler->job;
    for (int64_t i = 0; i < sampler->runs; i++) {
        for (int64_t piece = 0; piece < job->pieces; piece++) {
            GB_TRY(job->enqueue(job->state, piece));
            GB_TRY(job->pieces == 1 || gb_stopwatch_pace(sampler->run->stopwatch));
        }
    }
    return true;
}

bool gb_sampler_allocate_flush(gb_run *run) {
    gb_job *job = &run->job;
    return !job->flush_bytes ||
           (gb_run_phase(run, "allocation") &&
            run->device.ops->alloc(&run->device, job->flush_bytes, &job->flush_memory));
}

static bool runs_alone(const gb_job *job) { return job->reset || job->flush_bytes; }

bool gb_sampler_prepare(gb_run *run, const gb_job *job, int64_t runs, gb_sampler *sampler) {
    *sampler = (gb_sampler){.run = run, .job = *job, .runs = runs_alone(job) ? 1 : runs};
    bool replay =
        job->timing == GB_TIME_GRAPH && job->pieces == 1 && gb_device_is_gpu(&run->device);
    return !replay || gb_gpu_capture(&run->device, enqueue_runs, sampler, &sampler->graph);
}

static bool queue_lap(const gb_sampler *sampler, int64_t lap) {
    gb_run *run = sampler->run;
    const gb_job *job = &sampler->job;
    GB_TRY(!job->reset || job->reset(job->state));
    GB_TRY(!job->flush_bytes ||
           run->device.ops->set(&run->device, job->flush_memory, 1, job->flush_bytes));
    GB_TRY(gb_stopwatch_start(run->stopwatch, lap, job->timing == GB_TIME_HOST,
                              job->lead_s * (double)sampler->runs));
    if (sampler->graph) {
        GB_CUDA(&run->context, cudaGraphLaunch(sampler->graph, run->device.stream));
    } else {
        GB_TRY(enqueue_runs((void *)sampler));
    }
    return gb_stopwatch_stop(run->stopwatch, lap);
}

static bool pause_after_lap(const gb_sampler *sampler) {
    gb_run *run = sampler->run;
    return sampler->job.pause_s <= 0 || (run->device.ops->wait(&run->device) &&
                                         gb_context_rest(&run->context, sampler->job.pause_s));
}

bool gb_sampler_take(const gb_sampler *sampler, int64_t warmup, bool (*between)(gb_run *, void *),
                     gb_lap *laps, int64_t count) {
    gb_run *run = sampler->run;
    int64_t total = warmup + count;
    /* Each pass queues one lap and then reads the one before it. */
    for (int64_t lap = 0; lap <= total; lap++) {
        if (between) {
            run->context.progress =
                lap < warmup
                    ? (gb_progress){.stage = "warming up", .done = lap, .total = warmup}
                    : (gb_progress){.stage = "timing", .done = lap - warmup, .total = count};
        }
        GB_TRY(lap == total || gb_context_poll(&run->context));
        GB_TRY(lap != warmup || !between || between(run, sampler->job.state));
        GB_TRY(lap == 0 || lap == total || pause_after_lap(sampler));
        GB_TRY(lap == total || queue_lap(sampler, lap));
        gb_lap reading;
        GB_TRY(lap == 0 || gb_stopwatch_read(run->stopwatch, lap - 1, &reading));
        if (lap > warmup) {
            /* The overhead is itself measured, so it is never allowed to leave nothing. */
            reading.elapsed_s =
                fmax(reading.elapsed_s - sampler->job.overhead_s, reading.elapsed_s / 10) /
                (double)sampler->runs;
            laps[lap - warmup - 1] = reading;
        }
    }
    return true;
}

/* The standard error of the mean, as a share of it. */
static double relative_error(const gb_lap *laps, int64_t count) {
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double offset = laps[i].elapsed_s / laps[0].elapsed_s - 1;
        sum += offset;
        squares += offset * offset;
    }
    double n = (double)count;
    return sqrt(fmax(squares - sum * sum / n, 0) / (n - 1) / n) / (1 + sum / n);
}

bool gb_sampler_take_until_stable(const gb_sampler *sampler, double run_s, gb_lap *laps,
                                  int64_t *count) {
    gb_run *run = sampler->run;
    double seconds = run->sampling.seconds;
    double deadline_s = gb_clock_now_s() + seconds;
    double fitting = fmin(seconds / run_s / 2, BATCH_LEAD_S / sampler->job.lead_s);
    int64_t batch = (int64_t)fmax(1, fmin(BATCH_LAPS, fitting / (double)sampler->runs));
    int64_t taken = 0;
    const char *reason = NULL;
    while (!reason) {
        int64_t more = gb_min(batch, *count - taken);
        GB_TRY(gb_sampler_take(sampler, batch == BATCH_LAPS, NULL, laps + taken, more));
        taken += more;
        bool stable = taken >= BATCH_LAPS && relative_error(laps, taken) <= run->sampling.noise;
        reason = stable                           ? "noise"
                 : gb_clock_now_s() >= deadline_s ? "time"
                 : taken == *count                ? "samples"
                                                  : NULL;
    }
    *count = taken;
    gb_record_set_text(run->report, "stopped_by", reason);
    return true;
}

bool gb_sampler_median(gb_run *run, const gb_job *job, int64_t runs, int64_t count, double *run_s) {
    int mark = run->context.resource_count;
    gb_sampler sampler;
    gb_lap laps[GB_MOST_MEDIAN_LAPS] = {0};
    GB_TRY(gb_sampler_prepare(run, job, runs, &sampler) &&
           gb_sampler_take(&sampler, count > 1, NULL, laps, count));
    gb_context_release(&run->context, mark);
    *run_s = gb_statistics_median(laps, count).elapsed_s;
    return true;
}

bool gb_sampler_once(gb_run *run, const gb_job *job, double *run_s) {
    return gb_sampler_median(run, job, 1, 1, run_s);
}

bool gb_sampler_fit(gb_run *run, const gb_job *job, double sample_s, gb_sampler *sampler,
                    double *run_s) {
    GB_TRY(gb_sampler_once(run, job, run_s));
    double most_runs = gb_device_is_gpu(&run->device) ? MAX_GPU_RUNS : MAX_CPU_RUNS;
    most_runs = job->most_runs > 0 ? (double)job->most_runs : most_runs;
    /* One short run is mostly the stopwatch's overhead, so the estimate takes a few rounds. */
    for (int64_t runs = 1;;) {
        int mark = run->context.resource_count;
        GB_TRY(gb_sampler_prepare(run, job, runs, sampler));
        if (*run_s > SETTLED_S || runs_alone(job)) {
            return true;
        }
        gb_lap lap = {0};
        GB_TRY(gb_sampler_take(sampler, 0, NULL, &lap, 1));
        *run_s = lap.elapsed_s;
        double wanted = fmin(ceil(sample_s / *run_s), most_runs);
        if (wanted <= 1.25 * (double)runs) {
            return true;
        }
        runs = (int64_t)wanted;
        gb_context_release(&run->context, mark);
    }
}

bool gb_sampler_fit_passes(gb_run *run, int *passes) {
    GB_TRY(gb_run_phase(run, "first_call"));
    for (*passes = 1;; *passes *= 8) {
        double run_s = 0;
        GB_TRY(gb_sampler_once(run, &run->job, &run_s));
        if (run_s > LOOP_S / 16 || *passes > MAX_PASSES / 8) {
            *passes = (int)fmin(ceil(*passes * LOOP_S / run_s), MAX_PASSES);
            return true;
        }
    }
}
