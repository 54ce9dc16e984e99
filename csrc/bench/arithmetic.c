#include "bench/arithmetic.h"

#include "device/gpu.h"

bool gb_arithmetic_read_format(gb_run *run, gb_format *format) {
    static const char *const NAMES[] = {"fp64", "fp32", "fp16", "bf16", "int32"};
    static const gb_format FORMATS[] = {GB_FORMAT_F64, GB_FORMAT_F32, GB_FORMAT_F16, GB_FORMAT_BF16,
                                        GB_FORMAT_I32};
    int index = gb_params_choice(&run->params, "dtype", NAMES, GB_COUNT(NAMES), -1);
    if (index < 0) {
        return GB_FAIL(&run->context, GB_ERROR_ARGUMENT,
                       "CUDA cores compute in fp64, fp32, fp16, bf16 and int32; use one of those");
    }
    *format = FORMATS[index];
    gb_code code = {0};
    GB_TRY(gb_gpu_probe_code(&run->device, &code));
    return *format != GB_FORMAT_BF16 || code.capability >= 80 ||
           GB_FAIL(&run->context, GB_ERROR_UNSUPPORTED,
                   "bf16 needs a GPU and a build for compute capability 8.0; use fp16");
}
