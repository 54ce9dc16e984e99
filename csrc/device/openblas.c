#include "device/openblas.h"

#include "base/library.h"
#include "device/gemm.h"

#include <dlfcn.h>
#include <stdio.h>

enum { CBLAS_COLUMN_MAJOR = 102, CBLAS_NO_TRANSPOSE = 111, CBLAS_TRANSPOSE = 112 };

typedef struct {
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const void *a, int lda, const void *b, int ldb, float beta, void *c, int ldc);
    void (*dgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                  const void *a, int lda, const void *b, int ldb, double beta, void *c, int ldc);
    char *(*get_config)(void);
    char *(*get_corename)(void);
    int (*get_num_threads)(void);
    void (*set_num_threads)(int);
    int previous_threads;
} openblas;

/* The library is never closed: its threads outlive the run. */
static bool load(gb_context *context, const char *path, openblas *blas) {
    const gb_symbol symbols[] = {
        {"cblas_sgemm", (void *)&blas->sgemm},
        {"cblas_dgemm", (void *)&blas->dgemm},
        {"openblas_get_config", (void *)&blas->get_config},
        {"openblas_get_corename", (void *)&blas->get_corename},
        {"openblas_get_num_threads", (void *)&blas->get_num_threads},
        {"openblas_set_num_threads", (void *)&blas->set_num_threads},
    };
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return GB_FAIL(context, GB_ERROR_UNAVAILABLE,
                       "OpenBLAS could not be loaded (%s); reinstall gpubench", dlerror());
    }
    /* The copy that a wheel bundles has a prefix on every name. */
    const char *prefix = dlsym(library, "scipy_cblas_sgemm") ? "scipy_" : "";
    if (gb_library_bind(library, prefix, symbols, GB_COUNT(symbols)) ||
        strstr(blas->get_config(), "USE64BITINT")) {
        return GB_FAIL(context, GB_ERROR_UNAVAILABLE,
                       "%s is not an OpenBLAS with CBLAS and 32-bit integers; reinstall gpubench",
                       path);
    }
    return true;
}

bool gb_openblas_describe(gb_context *context, const char *path, gb_record *description) {
    openblas blas;
    GB_TRY(load(context, path, &blas));
    gb_record_set_text(description, "config", blas.get_config());
    gb_record_set_text(description, "kernels", blas.get_corename());
    gb_record_set_integer(description, "threads", blas.get_num_threads());
    return true;
}

/* NumPy may share this copy of the library, and with it the thread count. */
static void restore_threads(void *self) {
    const openblas *blas = self;
    blas->set_num_threads(blas->previous_threads);
}

static bool open_engine(gb_device *device, gb_dtype dtype, gb_params *params, gb_record *report,
                        void **self) {
    gb_context *context = device->context;
    if (dtype != GB_DTYPE_FP32 && dtype != GB_DTYPE_FP64) {
        return GB_FAIL(context, GB_ERROR_UNSUPPORTED,
                       "the CPU multiplies in fp32 and fp64, not in %s; use one of those",
                       GB_DTYPES[dtype].name);
    }
    openblas *blas = gb_context_alloc(context, 1, sizeof *blas);
    GB_TRY(blas && load(context, gb_params_text(params, "library", "libopenblas.so.0"), blas));
    blas->previous_threads = blas->get_num_threads();
    GB_TRY(gb_context_own(context, restore_threads, blas));
    blas->set_num_threads(device->threads);
    gb_record_set_integer(report, "params.threads", blas->get_num_threads());
    *self = blas;
    return true;
}

static bool plan(void *self, const gb_gemm *gemm, gb_plan *plans, int capacity, int *count) {
    (void)capacity;
    const openblas *blas = self;
    *plans = (gb_plan){.layout = gb_gemm_layout(gemm)};
    (void)snprintf(plans->name, sizeof plans->name, "OpenBLAS %s, %s kernels",
                   gemm->dtype == GB_DTYPE_FP32 ? "sgemm" : "dgemm", blas->get_corename());
    *count = 1;
    return true;
}

static bool launch(void *self, const gb_plan *chosen, const gb_gemm *gemm) {
    (void)chosen;
    const openblas *blas = self;
    int transpose_a = gemm->a.by_rows ? CBLAS_TRANSPOSE : CBLAS_NO_TRANSPOSE;
    int transpose_b = gemm->b.by_rows ? CBLAS_TRANSPOSE : CBLAS_NO_TRANSPOSE;
    int m = (int)gemm->d.rows;
    int n = (int)gemm->d.columns;
    int k = (int)gemm->a.columns;
    int lda = (int)gb_gemm_leading(&gemm->a);
    int ldb = (int)gb_gemm_leading(&gemm->b);
    for (gb_position at = {0}; at.batch < gemm->d.batch; at.batch++) {
        const char *a = gb_matrix_element(&gemm->a, at);
        const char *b = gb_matrix_element(&gemm->b, at);
        char *d = gb_matrix_element(&gemm->d, at);
        if (gemm->dtype == GB_DTYPE_FP32) {
            blas->sgemm(CBLAS_COLUMN_MAJOR, transpose_a, transpose_b, m, n, k, (float)gemm->alpha,
                        a, lda, b, ldb, (float)gemm->beta, d, m);
        } else {
            blas->dgemm(CBLAS_COLUMN_MAJOR, transpose_a, transpose_b, m, n, k, gemm->alpha, a, lda,
                        b, ldb, gemm->beta, d, m);
        }
    }
    return true;
}

const gb_engine GB_OPENBLAS_ENGINE = {
    .in_place = true,
    .workspace_bytes = 64 << 20, /* the library's packing buffers */
    .open = open_engine,
    .plan = plan,
    .launch = launch,
};
