#include "measure/run_lock.h"

#include <stdatomic.h>
#include <unistd.h>

/* The id of the process that holds the lock, or 0. A child forked during a run inherits its
 * parent's id but not the thread that would release it, and so treats the lock as free. */
static atomic_int holder;
static _Thread_local bool held_here;

static void release(void *unused) {
    (void)unused;
    held_here = false;
    atomic_store(&holder, 0);
}

bool gb_run_lock_take(gb_context *context) {
    int process = getpid();
    if (held_here && atomic_load(&holder) == process) {
        return GB_FAIL(context, GB_ERROR_ARGUMENT,
                       "a benchmark cannot start inside another; call it after the first returns");
    }
    gb_context_stage(context, "waiting for another thread", 0);
    while (atomic_exchange(&holder, process) == process) {
        GB_TRY(gb_context_rest(context, 1e-3));
    }
    held_here = true;
    return gb_context_own(context, release, NULL);
}
