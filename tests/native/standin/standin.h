/* Stand-ins for cudart, cuBLASLt and the kernels, so that the host code runs without a GPU.
 *
 * "Device" memory is the heap, work runs when it is queued, and time is simulated. Variables:
 *   STANDIN_FAIL        "function:code": that function always fails
 *   STANDIN_DRIVER, STANDIN_GPUS, STANDIN_NAME, STANDIN_CAPABILITY, STANDIN_SMS, STANDIN_FREE
 *   STANDIN_FLOPS       the simulated rate of matmuls
 *   STANDIN_CODE        the capability that the kernels were built for; with 90, they have wgmma
 *   STANDIN_PASS_S      the simulated time of one pass of a peak loop
 *   STANDIN_SKIP        the share of their work that the kernels and large copies leave out
 */
#ifndef STANDIN_H
#define STANDIN_H

#include "base/portable.h"

#include <cuda_runtime_api.h>

#define STANDIN_CLOCK_MHZ 1500.0

/* Opens every stand-in function: counts the call and returns early if it is to fail. */
#define STANDIN_CALL()                                                                             \
    do {                                                                                           \
        int failure = standin_failure(__func__);                                                   \
        if (failure) {                                                                             \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

typedef struct {
    long calls;
    long failing_call;  /* counted from 1; 0 for none */
    const char *failed; /* the function that it fell on */
    long live_objects;
    cudaError_t last_error;
    bool capturing;
    double now_s;
} standin_state;

extern standin_state standin;

int standin_failure(const char *function);
double standin_setting(const char *variable, double otherwise);

/* How much of this much work a kernel does. */
int64_t standin_done(int64_t work);

void *standin_create(size_t bytes);
/* Frees it even when the call is to fail, as nobody could try again. */
int standin_destroy(void *object, const char *function);

/* Runs `work` on a copy of `argument`, now or at each launch of the graph being captured. */
cudaError_t standin_queue(void (*work)(void *), const void *argument, size_t bytes, double cost_s);

#endif
