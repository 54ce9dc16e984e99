/* The one lock, which keeps two threads from timing each other. */
#ifndef GB_MEASURE_RUN_LOCK_H
#define GB_MEASURE_RUN_LOCK_H

#include "base/context.h"

/* Waits for the lock, interruptibly, and holds it until the context is released. */
bool gb_run_lock_take(gb_context *context);

#endif
