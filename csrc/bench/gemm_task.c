#include "bench/gemm_task.h"

#include "bench/operands.h"
#include "device/own_kernels.h"
#include "measure/sampler.h"
#include "measure/verify.h"

/* Two pieces can be in the queue when Ctrl-C comes, and display watchdogs allow two seconds. */
static const double LONGEST_PIECE_S = 0.3;
static const double PIECE_S = 0.2;

/* The slowest case, fp64 on a small Jetson, needs a quarter of a second for this. */
static const double HARMLESS_FLOPS = 1e10;
static const double TRUSTED_PROBE_S = 0.02;

/* Whole tiles of any kernel. A piece narrower than that still keeps every pointer's alignment. */
enum { TILE_COLUMNS = 256, ALIGNMENT_BYTES = 256 };

bool gb_gemm_task_open(gb_run *run, gb_gemm_task *task, const gb_gemm *gemm, double most_k) {
    task->run = run;
    task->engine = gb_device_is_gpu(&run->device) ? &GB_CUBLAS_ENGINE : &GB_OPENBLAS_ENGINE;
    if (strcmp(gb_params_text(&run->params, "kernel", "cublas"), "cublas") != 0) {
        task->engine = &GB_OWN_ENGINE;
    }
    gb_gemm_task_set_whole(task, gemm);
    double needed = gb_operands_bytes(gemm) + (double)task->engine->workspace_bytes +
                    gb_verify_bytes((double)gemm->b.batch, most_k);
    return gb_device_require(&run->device, needed, 0) &&
           task->engine->open(&run->device, gemm->dtype, &run->params, run->report,
                              &task->engine_state);
}

void gb_gemm_task_set_whole(gb_gemm_task *task, const gb_gemm *gemm) {
    task->gemm = *gemm;
    task->piece_batches = gemm->d.batch;
    task->piece_columns = gemm->d.columns;
}

/* Tensor cores read both operands along k, which is TN. Other kernels favour NN. */
const gb_layout *gb_gemm_task_layouts(gb_dtype dtype) {
    static const gb_layout PLAIN[] = {GB_NN, GB_NT, GB_TN, GB_TT};
    static const gb_layout TENSOR[] = {GB_TN, GB_NN, GB_NT, GB_TT};
    return dtype == GB_DTYPE_FP64 || dtype == GB_DTYPE_FP32 ? PLAIN : TENSOR;
}

static gb_gemm piece_of(const gb_gemm_task *task, int64_t piece) {
    const gb_matrix *d = &task->gemm.d;
    int64_t across = gb_ceil_div(d->columns, task->piece_columns);
    int64_t batch = piece / across * task->piece_batches;
    int64_t column = piece % across * task->piece_columns;
    return gb_gemm_part(&task->gemm, batch, gb_min(task->piece_batches, d->batch - batch), column,
                        gb_min(task->piece_columns, d->columns - column));
}

static bool is_short(const gb_gemm_task *task, const gb_gemm *piece) {
    return piece->d.batch < task->piece_batches || piece->d.columns < task->piece_columns;
}

int64_t gb_gemm_task_pieces(const gb_gemm_task *task) {
    return gb_ceil_div(task->gemm.d.batch, task->piece_batches) *
           gb_ceil_div(task->gemm.d.columns, task->piece_columns);
}

bool gb_gemm_task_enqueue(void *state, int64_t index) {
    const gb_gemm_task *task = state;
    gb_gemm piece = piece_of(task, index);
    const gb_plan *plan = is_short(task, &piece) ? &task->last_plan : &task->plan;
    return task->engine->launch(task->engine_state, plan, &piece);
}

void gb_gemm_task_select(gb_gemm_task *task, const gb_plan *plan) {
    task->plan = *plan;
    gb_gemm_set_layout(&task->gemm, plan->layout);
}

static bool refuse(const gb_gemm_task *task, const char *layout) {
    const gb_gemm *gemm = &task->gemm;
    bool scaled = gemm->alpha != 1 || gemm->beta != 0;
    return GB_FAIL(&task->run->context, GB_ERROR_UNSUPPORTED,
                   "the library has no %s kernel for this matmul in %s layout on this GPU; use "
                   "layout TN and sizes that are multiples of 16%s, or update cuBLAS",
                   GB_DTYPES[gemm->dtype].name, layout, scaled ? ", without alpha and beta" : "");
}

bool gb_gemm_task_list_plans(gb_gemm_task *task, const gb_layout *layouts, int layout_count,
                             int per_layout, gb_plan *plans, int *count) {
    gb_plan found[GB_LAYOUT_COUNT][GB_MAX_CANDIDATES / GB_LAYOUT_COUNT];
    int counts[GB_LAYOUT_COUNT] = {0};
    per_layout = (int)gb_min(per_layout, GB_COUNT(found[0]));
    for (int i = 0; i < layout_count; i++) {
        gb_gemm_task laid_out = *task;
        gb_gemm_set_layout(&laid_out.gemm, layouts[i]);
        gb_gemm piece = piece_of(&laid_out, 0);
        GB_TRY(task->engine->plan(task->engine_state, &piece, found[i], per_layout, &counts[i]));
    }
    /* The tuner's budget and the pieces' length assume that every plan is about as fast as the
     * first, which a large matmul without tensor cores is not. */
    bool tensor_only =
        counts[0] > 0 && found[0][0].tensor_cores && gb_gemm_flops(&task->gemm) > HARMLESS_FLOPS;
    *count = 0;
    for (int rank = 0; rank < per_layout; rank++) {
        for (int i = 0; i < layout_count; i++) {
            if (rank < counts[i] && (found[i][rank].tensor_cores || !tensor_only)) {
                plans[(*count)++] = found[i][rank];
            }
        }
    }
    return *count > 0 || refuse(task, layout_count == 1 ? GB_LAYOUT_NAMES[*layouts] : "any");
}

bool gb_gemm_task_plan_last_piece(gb_gemm_task *task) {
    gb_gemm last = piece_of(task, gb_gemm_task_pieces(task) - 1);
    int count = 1;
    task->last_plan = task->plan;
    GB_TRY(!is_short(task, &last) ||
           task->engine->plan(task->engine_state, &last, &task->last_plan, 1, &count));
    return count > 0 || refuse(task, GB_LAYOUT_NAMES[task->plan.layout]);
}

/* Makes the pieces about `share` of the whole, and as equal as they can be. */
static void set_pieces(gb_gemm_task *task, double share) {
    const gb_matrix *d = &task->gemm.d;
    double matrices = fmin(share, 1) * (double)d->batch;
    if (matrices >= 1) {
        task->piece_batches = gb_ceil_div(d->batch, gb_ceil_div(d->batch, (int64_t)matrices));
        task->piece_columns = d->columns;
    } else {
        int64_t across = (int64_t)fmin(ceil(1 / matrices), (double)d->columns);
        int64_t columns = gb_ceil_div(d->columns, across);
        int64_t step = columns > TILE_COLUMNS / 2
                           ? TILE_COLUMNS
                           : ALIGNMENT_BYTES / gb_format_bytes(task->gemm.b.format);
        step = task->engine->may_be_slow && columns < step ? 1 : step;
        task->piece_batches = 1;
        task->piece_columns = gb_min(d->columns, gb_round_up(columns, step));
    }
}

bool gb_gemm_task_divide(gb_gemm_task *task) {
    gb_run *run = task->run;
    gb_job probe = {.state = task, .enqueue = gb_gemm_task_enqueue, .pieces = 1};
    gb_plan whole = task->plan;
    double flops = gb_gemm_flops(&task->gemm);
    /* A small part runs below the whole's rate, so each estimate errs on the long side. */
    double whole_s = 0;
    double harmless = HARMLESS_FLOPS / (task->engine->may_be_slow ? 10 : 1);
    for (set_pieces(task, harmless / flops); gb_gemm_task_pieces(task) > 1;) {
        int mark = run->context.resource_count;
        int count = 0;
        double probe_s = 0;
        GB_TRY(gb_gemm_task_list_plans(task, &whole.layout, 1, 1, &task->plan, &count) &&
               gb_sampler_once(run, &probe, &probe_s));
        gb_context_release(&run->context, mark);
        gb_gemm piece = piece_of(task, 0);
        double share = gb_gemm_flops(&piece) / flops;
        whole_s = probe_s / share;
        if (whole_s < LONGEST_PIECE_S || probe_s > TRUSTED_PROBE_S) {
            break;
        }
        set_pieces(task, 6 * share);
    }
    set_pieces(task, whole_s < LONGEST_PIECE_S ? 1 : PIECE_S / whole_s);
    task->plan = whole;
    return true;
}

void gb_gemm_task_report(const gb_gemm_task *task) {
    gb_run *run = task->run;
    run->flops = gb_gemm_flops(&task->gemm);
    run->bytes = gb_operands_bytes(&task->gemm);
    run->job.pieces = gb_gemm_task_pieces(task);
    gb_record_set_text(run->report, "params.layout", GB_LAYOUT_NAMES[task->plan.layout]);
    gb_record_set_text(run->report, "algorithm.name", task->plan.name);
    gb_record_set_flag(run->report, "algorithm.tensor_cores", task->plan.tensor_cores);
    gb_record_set_integer(run->report, "algorithm.launches", run->job.pieces);
}

bool gb_gemm_task_poison(gb_run *run, void *state) {
    const gb_matrix *d = &((const gb_gemm_task *)state)->gemm.d;
    return gb_device_poison(&run->device, d->data, gb_matrix_bytes(d));
}

bool gb_gemm_task_check(gb_run *run, void *state, gb_check *outcome) {
    const gb_gemm_task *task = state;
    gb_verify_conditions conditions = {task->plan.tensor_cores, gb_operands_are_users(run)};
    return gb_verify_gemm(&run->device, &task->gemm, conditions, outcome);
}
