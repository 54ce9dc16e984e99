/* A matmul that is ready to run: an engine, a plan, and its division into pieces. */
#ifndef GB_BENCH_GEMM_TASK_H
#define GB_BENCH_GEMM_TASK_H

#include "device/gemm.h"
#include "measure/tuner.h"

typedef struct {
    gb_run *run;
    const gb_engine *engine;
    void *engine_state;
    gb_gemm gemm;
    int64_t piece_batches, piece_columns; /* a piece has all the columns or only one matrix */
    gb_plan plan;
    gb_plan last_plan; /* for a last piece that is smaller than the others */
} gb_gemm_task;

/* Refuses a matmul that does not fit with its check, for which k may reach `most_k`. Then opens
 * the device's engine. */
bool gb_gemm_task_open(gb_run *run, gb_gemm_task *task, const gb_gemm *gemm, double most_k);

/* Makes it `gemm`, in one piece. */
void gb_gemm_task_set_whole(gb_gemm_task *task, const gb_gemm *gemm);

/* All the layouts, likeliest first. */
const gb_layout *gb_gemm_task_layouts(gb_dtype dtype);

/* Plans for the matmul's pieces in each of the layouts, taking the likeliest of each in turn. */
bool gb_gemm_task_list_plans(gb_gemm_task *task, const gb_layout *layouts, int layout_count,
                             int per_layout, gb_plan *plans, int *count);

/* Switches to a plan and its layout. The operands keep their bytes, so reload them afterwards. */
void gb_gemm_task_select(gb_gemm_task *task, const gb_plan *plan);

/* Times parts of the matmul on a GPU, and divides it if one launch would be too long.
 * The plans then have to be listed again. */
bool gb_gemm_task_divide(gb_gemm_task *task);

int64_t gb_gemm_task_pieces(const gb_gemm_task *task);

/* Call it once the plan is final. */
bool gb_gemm_task_plan_last_piece(gb_gemm_task *task);

/* Counts the run's work and pieces, and reports the plan. */
void gb_gemm_task_report(const gb_gemm_task *task);

/* A job's and a benchmark's callbacks, for a state that starts with a gb_gemm_task. */
bool gb_gemm_task_enqueue(void *task, int64_t piece);
bool gb_gemm_task_poison(gb_run *run, void *task);
bool gb_gemm_task_check(gb_run *run, void *task, gb_check *outcome);

#endif
