/* A first round in which every candidate runs once, then finals among the few that came close. The
 * finalists take turns, so that a drifting clock favours none of them. */
#include "measure/tuner.h"

#include "base/clock.h"
#include "measure/sampler.h"
#include "measure/statistics.h"

enum { MAX_FINALISTS = 6, MAX_ROUNDS = 9 };

static const double FIRST_ROUND_SHARE = 0.6; /* of the budget */
static const double CLOSE_ENOUGH = 1.1;      /* times the best in the first round */
static const double SAMPLE_S = 1e-3;

typedef struct {
    int candidate;
    double work;
    gb_sampler sampler;
    gb_lap laps[MAX_ROUNDS];
} finalist;

typedef struct {
    gb_run *run;
    const gb_search *search;
    double started_s;
    int64_t runs;                    /* in a sample, the same for everyone */
    double sample_s;                 /* how long a sample of the first candidate takes */
    double costs[GB_MAX_CANDIDATES]; /* seconds for a unit of work */
    int timed;
} tuner;

static bool has_time(const tuner *self, double share, double needed_s) {
    return gb_clock_now_s() - self->started_s + needed_s < share * self->search->budget_s;
}

/* Resting as long as it ran keeps a GPU in the state of a burst, which is what gets reported. */
static bool take_sample(const tuner *self, const gb_sampler *sampler, gb_lap *lap) {
    GB_TRY(gb_sampler_take(sampler, self->sample_s < 5 * SAMPLE_S ? 1 : 0, NULL, lap, 1));
    return !gb_device_is_gpu(&self->run->device) ||
           gb_context_rest(&self->run->context, fmin(self->sample_s, 5 * SAMPLE_S));
}

static bool run_first_round(tuner *self) {
    const gb_search *search = self->search;
    gb_context *context = &self->run->context;
    int mark = context->resource_count;
    gb_sampler sampler;
    double run_s = 0;
    double work = search->select(search->job.state, 0);
    GB_TRY(gb_sampler_fit(self->run, &search->job, SAMPLE_S, &sampler, &run_s));
    gb_context_release(context, mark);
    self->runs = sampler.runs;
    self->sample_s = run_s * (double)sampler.runs;
    self->costs[0] = run_s / work;

    int next = self->sample_s < 5 * SAMPLE_S ? 0 : 1; /* a short first run is worth repeating */
    for (; next < search->count && has_time(self, FIRST_ROUND_SHARE, self->sample_s); next++) {
        gb_lap lap = {0};
        work = search->select(search->job.state, next);
        GB_TRY(gb_sampler_prepare(self->run, &search->job, self->runs, &sampler) &&
               take_sample(self, &sampler, &lap));
        gb_context_release(context, mark);
        self->costs[next] = lap.elapsed_s / work;
    }
    self->timed = (int)gb_max(next, 1);
    return true;
}

/* Returns how many there are, best first. */
static int pick_finalists(tuner *self, finalist *finalists) {
    int count = 0;
    double limit = INFINITY;
    for (; count < MAX_FINALISTS; count++) {
        int best = 0;
        for (int i = 1; i < self->timed; i++) {
            best = self->costs[i] < self->costs[best] ? i : best;
        }
        if (self->costs[best] >= limit) {
            break;
        }
        limit = count == 0 ? CLOSE_ENOUGH * self->costs[best] : limit;
        finalists[count].candidate = best;
        self->costs[best] = INFINITY;
    }
    return count;
}

static bool run_finals(const tuner *self, finalist *finalists, int count, int *winner) {
    const gb_search *search = self->search;
    /* With little time left, two rounds among a few are worth more than none among many. */
    while (count > 1 && !has_time(self, 1, 2.2 * count * self->sample_s)) {
        count--;
    }
    *winner = finalists[0].candidate;
    if (count < 2) {
        return true;
    }
    for (int i = 0; i < count; i++) {
        finalists[i].work = search->select(search->job.state, finalists[i].candidate);
        GB_TRY(gb_sampler_prepare(self->run, &search->job, self->runs, &finalists[i].sampler));
    }
    int rounds = 0;
    do {
        for (int turn = 0; turn < count; turn++) {
            finalist *next = &finalists[rounds % 2 ? count - 1 - turn : turn];
            (void)search->select(search->job.state, next->candidate);
            GB_TRY(take_sample(self, &next->sampler, &next->laps[rounds]));
        }
    } while (++rounds < MAX_ROUNDS && has_time(self, 1, count * self->sample_s));

    double lowest = INFINITY;
    for (int i = 0; i < count; i++) {
        double cost = gb_statistics_median(finalists[i].laps, rounds).elapsed_s / finalists[i].work;
        if (cost < lowest) {
            lowest = cost;
            *winner = finalists[i].candidate;
        }
    }
    return true;
}

bool gb_tuner_choose(gb_run *run, const gb_search *search, int *winner) {
    GB_TRY(gb_run_phase(run, "tuning"));
    int mark = run->context.resource_count;
    tuner self = {.run = run, .search = search, .started_s = gb_clock_now_s()};
    finalist finalists[MAX_FINALISTS] = {0};
    GB_TRY(run_first_round(&self));
    GB_TRY(run_finals(&self, finalists, pick_finalists(&self, finalists), winner));
    gb_context_release(&run->context, mark);
    (void)search->select(search->job.state, *winner);
    gb_record_set_integer(run->report, "algorithm.candidates_timed", self.timed);
    return true;
}
