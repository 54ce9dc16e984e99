/* llm: how fast a Llama-style decoder reads a prompt, or writes tokens after one.
 *
 * Timed: for prefill, `batch` prompts of `context` tokens, up to the first new token of each. For
 * decode, `steps` more tokens of each, every one from the last, replayed from one graph.
 * Counted: two operations for each weight and token, and four for each element of a query and
 * position that it sees. Bytes are the weights that a pass reads, and its part of the KV cache.
 * Which experts are read is only known from a run, so the work is counted during the check.
 * Checked: the run is made again, with its last pass and a prompt's first held against float64 in
 * every stage of every layer. The timed run's tokens and last logits must equal that run's, bit for
 * bit. Parameters: the model's, phase, batch, context, steps, and keep_logits, which reports every
 * step's logits.
 */
#include "bench/decoder.h"
#include "device/gpu.h"
#include "measure/sampler.h"

#include <stdio.h>

enum { MAX_BATCH = 64, MAX_CONTEXT = 1 << 24, MAX_STEPS = 256 };

static const char *const PHASES[] = {"decode", "prefill"};
static const unsigned ALL_STAGES = ~0U;
static const double LAUNCH_S = 2e-4; /* for the host to queue a run on an idle card */

typedef struct {
    gb_decoder decoder;
    bool prefill, keep_logits;
    int context, steps, pass_tokens;
    unsigned stages;
} llm;

/* A pass takes several whole prompts, or a part of a long one. */
static int sequences_in_pass(const llm *self) {
    return (int)gb_min(self->decoder.batch, gb_max(1, self->pass_tokens / self->context));
}

static int prompt_parts(const llm *self) {
    return (int)gb_ceil_div(self->context, self->pass_tokens);
}

static int prompt_passes(const llm *self) {
    return (int)gb_ceil_div(self->decoder.batch, sequences_in_pass(self)) * prompt_parts(self);
}

static gb_pass prompt_pass(const llm *self, int index) {
    int first = index / prompt_parts(self) * sequences_in_pass(self);
    int position = index % prompt_parts(self) * self->pass_tokens;
    int length = (int)gb_min(self->pass_tokens, self->context - position);
    int sequences = (int)gb_min(sequences_in_pass(self), self->decoder.batch - first);
    return (gb_pass){first, sequences, position, length, position + length == self->context};
}

static int timed_passes(const llm *self) {
    return self->prefill ? prompt_passes(self) : self->steps;
}

static gb_pass timed_pass(const llm *self, int index) {
    return self->prefill ? prompt_pass(self, index)
                         : (gb_pass){0, self->decoder.batch, self->context + index, 1, true};
}

static bool enqueue(void *state, int64_t piece) {
    llm *self = state;
    for (int step = 0; step < (self->prefill ? 1 : self->steps); step++) {
        GB_TRY(gb_decoder_pass(&self->decoder, timed_pass(self, (int)piece + step), self->stages));
    }
    return true;
}

static bool run_pass(llm *self, gb_pass pass) {
    gb_device *device = self->decoder.device;
    return gb_decoder_pass(&self->decoder, pass, ALL_STAGES) && device->ops->wait(device) &&
           gb_context_poll(device->context);
}

/* Decoding starts from a real prompt's cache. */
static bool read_prompts(llm *self, gb_run *run) {
    int passes = prompt_passes(self);
    GB_TRY(gb_run_phase(run, "prompt"));
    for (int index = 0; index < passes; index++) {
        run->context.progress = (gb_progress){.stage = "prompt", .done = index, .total = passes};
        GB_TRY(run_pass(self, prompt_pass(self, index)));
    }
    return true;
}

static bool setup(gb_run *run, void *state) {
    llm *self = state;
    gb_decoder *decoder = &self->decoder;
    gb_params *params = &run->params;
    self->prefill = gb_params_choice(params, "phase", PHASES, GB_COUNT(PHASES), 0);
    self->keep_logits = gb_params_flag(params, "keep_logits", false);
    self->context = gb_params_int(params, "context", 1);
    self->steps = self->prefill ? 0 : gb_params_int(params, "steps", 1);
    self->stages = ALL_STAGES;
    decoder->batch = gb_params_int(params, "batch", 1);
    GB_TRY(gb_model_read(params, &decoder->model));
    if (decoder->batch < 1 || decoder->batch > MAX_BATCH || self->context < 1 ||
        self->context > MAX_CONTEXT || self->steps < !self->prefill || self->steps > MAX_STEPS) {
        return GB_FAIL(&run->context, GB_ERROR_PARAMETER,
                       "batch, context and steps must be from 1 to %d, %d and %d", MAX_BATCH,
                       MAX_CONTEXT, MAX_STEPS);
    }
    decoder->capacity = self->context + self->steps;
    self->pass_tokens = gb_decoder_pass_tokens(&decoder->model, &run->device);
    gb_pass largest = prompt_pass(self, 0);
    decoder->pass_tokens = (int)gb_max((int64_t)largest.sequences * largest.length, decoder->batch);
    run->job.enqueue = enqueue;
    run->job.pieces = self->prefill ? prompt_passes(self) : 1;
    if (self->prefill) { /* or the clock would fall after the first few samples */
        run->job.pause_s = run->sampling.rest_s;
        run->job.lead_s = LAUNCH_S;
    }
    return gb_decoder_open(decoder, run) && (self->prefill || read_prompts(self, run));
}

/* What a run leaves: the tokens that it chose, and the logits of its last pass. */
typedef struct {
    int32_t *ids;
    uint16_t *logits;
    int64_t id_count, logit_count;
} answer;

static answer answer_on_gpu(const llm *self) {
    const gb_decoder *decoder = &self->decoder;
    gb_pass last = timed_pass(self, timed_passes(self) - 1);
    return (answer){
        .ids = decoder->ids + (int64_t)(self->context + !self->prefill) * decoder->batch,
        .logits = decoder->logits,
        .id_count = gb_max(self->steps, 1) * decoder->batch,
        .logit_count = (int64_t)last.sequences * decoder->model.vocab,
    };
}

/* The keys and values that the run is to write, or an earlier run's would stand in for them. */
static bool poison_cache(gb_run *run, const llm *self) {
    const gb_decoder *decoder = &self->decoder;
    const gb_model *model = &decoder->model;
    size_t heads = (size_t)2 * model->layers * decoder->batch * model->kv_heads;
    size_t pitch_bytes = (size_t)2 * decoder->capacity * model->head_dim;
    size_t kept_bytes = self->prefill ? 0 : (size_t)2 * self->context * model->head_dim;
    GB_CUDA(&run->context,
            cudaMemset2DAsync((char *)decoder->kv_cache + kept_bytes, pitch_bytes, 0xff,
                              pitch_bytes - kept_bytes, heads, run->device.stream));
    return true;
}

static bool poison(gb_run *run, void *state) {
    answer left = answer_on_gpu(state);
    return poison_cache(run, state) &&
           gb_device_poison(&run->device, left.ids, 4 * left.id_count) &&
           gb_device_poison(&run->device, left.logits, 2 * left.logit_count);
}

static bool download_answer(gb_run *run, const llm *self, answer *copy) {
    gb_device *device = &run->device;
    answer left = *copy = answer_on_gpu(self);
    copy->ids = gb_context_alloc(&run->context, left.id_count, sizeof *left.ids);
    copy->logits = gb_context_alloc(&run->context, left.logit_count, sizeof *left.logits);
    return copy->ids && copy->logits &&
           device->ops->download(device, copy->ids, left.ids, 4 * left.id_count) &&
           device->ops->download(device, copy->logits, left.logits, 2 * left.logit_count);
}

static bool check(gb_run *run, void *state, gb_check *outcome) {
    llm *self = state;
    answer timed;
    answer checked;
    GB_TRY(download_answer(run, self, &timed) && poison(run, self));
    int last = timed_passes(self) - 1;
    run->flops = run->bytes = 0;
    for (int index = 0; index <= last; index++) {
        /* A prompt's last pass may be so short that other kernels run it. */
        bool is_checked = index == last || (self->prefill && index == 0);
        gb_pass pass = timed_pass(self, index);
        GB_TRY(is_checked ? gb_decoder_check(&self->decoder, pass, outcome) : run_pass(self, pass));
        GB_TRY(gb_decoder_count(&self->decoder, pass, &run->flops, &run->bytes));
    }
    GB_TRY(download_answer(run, self, &checked));
    if (outcome->error <= outcome->tolerance &&
        (memcmp(timed.ids, checked.ids, 4 * (size_t)timed.id_count) != 0 ||
         memcmp(timed.logits, checked.logits, 2 * (size_t)timed.logit_count) != 0)) {
        outcome->error = 1;
        (void)snprintf(outcome->where, sizeof outcome->where,
                       "as the timed run's logits or tokens are not those of the checked run");
    }
    return true;
}

/* As [step][sequence][vocabulary]. */
static bool report_logits(gb_run *run, llm *self) {
    gb_decoder *decoder = &self->decoder;
    gb_device *device = &run->device;
    int64_t vocab = decoder->model.vocab;
    int64_t count = answer_on_gpu(self).id_count * vocab;
    double *logits = gb_context_alloc(&run->context, count, sizeof *logits);
    uint16_t *raw = gb_context_alloc(&run->context, decoder->batch * vocab, sizeof *raw);
    GB_TRY(logits && raw && poison_cache(run, self));
    double *next = logits;
    for (int index = 0; index < timed_passes(self); index++) {
        gb_pass pass = timed_pass(self, index);
        GB_TRY(run_pass(self, pass) &&
               device->ops->download(device, raw, decoder->logits, 2 * vocab * pass.sequences));
        for (int64_t i = 0; pass.chooses && i < vocab * pass.sequences; i++) {
            *next++ = gb_format_load(decoder->settings.format, raw + i);
        }
    }
    gb_record_set_series(run->report, "logits", logits, count);
    return true;
}

/* Kernels overlap, so a part's time is what it adds to a run of the parts before it. The MLP
 * follows the projections, which make its norm, or a router would not see real inputs. */
static bool report_parts(gb_run *run, llm *self) {
    static const struct {
        const char *key;
        unsigned stages;
    } PARTS[] = {
        {"parts_s.head", 1U << GB_STAGE_EMBED | 1U << GB_STAGE_HEAD | 1U << GB_STAGE_ARGMAX},
        {"parts_s.projections", 1U << GB_STAGE_QKV | 1U << GB_STAGE_OUT},
        {"parts_s.mlp", (1U << GB_STAGE_HEAD) - (1U << GB_STAGE_GATE_UP)},
        {"parts_s.attention", 1U << GB_STAGE_ATTENTION},
    };
    GB_TRY(gb_run_phase(run, "parts"));
    double before_s = 0;
    self->stages = 0;
    for (int i = 0; i < GB_COUNT(PARTS); i++) {
        double run_s = 0;
        self->stages |= PARTS[i].stages;
        GB_TRY(gb_sampler_once(run, &run->job, &run_s));
        gb_record_set_real(run->report, PARTS[i].key, fmax(run_s - before_s, 0));
        before_s = run_s;
    }
    return true;
}

static bool finish(gb_run *run, void *state) {
    llm *self = state;
    return (!self->keep_logits || report_logits(run, self)) &&
           (self->prefill || report_parts(run, self));
}

const gb_benchmark GB_LLM = {
    .name = "llm",
    .state_bytes = sizeof(llm),
    .needs_gpu = true,
    .setup = setup,
    .poison = poison,
    .check = check,
    .finish = finish,
};
