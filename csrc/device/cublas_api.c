#include "device/cublas_api.h"

#include "base/library.h"
#include "device/runtime.h"

#include <dlfcn.h>
#include <stdio.h>

gb_cublas_api gb_cublas;

static bool bind_library(const char *path) {
#define SYMBOL(name) {#name, (void *)&gb_cublas.name},
    static const gb_symbol SYMBOLS[] = {GB_CUBLAS_FUNCTIONS(SYMBOL)};
#undef SYMBOL
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library && !gb_library_bind(library, "cublasLt", SYMBOLS, GB_COUNT(SYMBOLS)) &&
           gb_cublas.GetVersion() / 10000 == CUBLAS_VER_MAJOR;
}

bool gb_cublas_load(gb_context *context, const char *path) {
    char name[32];
    (void)snprintf(name, sizeof name, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    if ((path && bind_library(path)) || bind_library(name)) {
        return true;
    }
    return GB_FAIL(context, GB_ERROR_UNAVAILABLE,
                   "cuBLAS %d (%s) was not found; install it with `pip install '%s'` or "
                   "`conda install libcublas`",
                   CUBLAS_VER_MAJOR, name,
                   CUBLAS_VER_MAJOR == 12 ? "nvidia-cublas-cu12" : "nvidia-cublas==13.*");
}

bool gb_cublas_check(gb_context *context, cublasStatus_t status, const char *function) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return true;
    case CUBLAS_STATUS_ALLOC_FAILED:
        return gb_runtime_check(context, cudaErrorMemoryAllocation, function);
    case CUBLAS_STATUS_NOT_SUPPORTED:
    case CUBLAS_STATUS_ARCH_MISMATCH:
        return GB_FAIL(context, GB_ERROR_UNSUPPORTED,
                       "cuBLAS cannot run this matmul on this GPU (cublasLt%s: %s); try another "
                       "dtype, layout or size",
                       function, gb_cublas.GetStatusString(status));
    default:
        return GB_FAIL(context, GB_ERROR_DEVICE,
                       "cublasLt%s failed (%s); run again with CUBLASLT_LOG_LEVEL=1 for its reason",
                       function, gb_cublas.GetStatusString(status));
    }
}
