#include "jit/arguments.h"

#include "core/dtype.h"
#include "core/tensor.h"

static rl_status use_tensor(const rl_argument *argument, bool strided, rl_device device) {
    const rl_tensor *tensor = argument->tensor;
    const char *name = argument->name ? argument->name : "an argument";
    RL_TRY(rl_tensor_use(tensor, name));
    RL_REQUIRE(tensor->device == device, "%s must be on %s, got a tensor on %s", name,
               rl_device_text(device).text, rl_device_text(tensor->device).text);
    RL_REQUIRE(!argument->dtypes || argument->dtypes >> tensor->dtype & 1,
               "%s cannot take a tensor of %s", name, rl_dtype_name(tensor->dtype));
    RL_REQUIRE(strided || rl_tensor_is_contiguous(tensor),
               "%s is not contiguous; if the kernel expects that, launch with strided = true",
               name);
    /* A misaligned access is a fault, which would end the process's use of CUDA. */
    RL_REQUIRE(argument->alignment <= 1 ||
                   ((uintptr_t)tensor->data & (uintptr_t)(argument->alignment - 1)) == 0,
               "%s must start at a multiple of %d bytes, and this view does not", name,
               argument->alignment);
    return RL_OK;
}

static bool is_narrow_float(rl_dtype dtype) {
    rl_dtype_info info;
    return rl_dtype_describe(dtype, &info) == RL_OK && info.precision > 0 && info.size <= 2;
}

rl_status rl_arguments_pack(rl_packed_arguments *out, const rl_kernel_call *call,
                            rl_device device) {
    RL_REQUIRE(call->argument_count >= 0 && call->argument_count <= RL_MAX_ARGUMENTS,
               "a kernel takes at most %d arguments", RL_MAX_ARGUMENTS);
    RL_REQUIRE(call->arguments || call->argument_count == 0, "the arguments are missing");
    for (int32_t i = 0; i < call->argument_count; i++) {
        const rl_argument *argument = &call->arguments[i];
        if (argument->tensor) {
            RL_TRY(use_tensor(argument, call->strided, device));
            out->pointers[i] = (void *)&argument->tensor->data;
            continue;
        }
        RL_REQUIRE(argument->value, "argument %d has neither a tensor nor a value", i);
        out->pointers[i] = argument->value;
        if (argument->narrow) {
            RL_REQUIRE(is_narrow_float(argument->narrow_to),
                       "argument %d can be narrowed only to f16, bf16 or FP8", i);
            out->pointers[i] = &out->narrowed[i];
            rl_store_f64(&out->narrowed[i], argument->narrow_to, 0,
                         *(const double *)argument->value);
        }
    }
    return RL_OK;
}
