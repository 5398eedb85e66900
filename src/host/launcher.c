/* Calls users' host functions. lua/ropelab/kernel/launcher.lua declares the call for the FFI, and
 * the code of kernel/shim.lua, which is linked into each library, uses the rest. */
#include "jit/launcher.h"
#include "host/host.h"
#include "jit/arguments.h"

#include <setjmp.h>

/* Each gives NULL, or what went wrong. */
typedef const char *(*thunk_type)(void *function, void **arguments, void *result);
typedef const char *(*error_reader)(void);

/* The call in progress. Not on the stack, where a longjmp would leave its values undefined. */
static _Thread_local struct {
    bool active;
    bool has_cpu_tensors;
    bool has_waited;
    rl_device device;
    error_reader launch_error; /* set once it has launched a kernel */
    jmp_buf way_out;
} current;

/* Abandons the function, with an error. Outside a call, and on other threads, it returns. */
RL_EXPORTED void rl_host_launcher_leave(const char *reason) {
    if (!current.active)
        return;
    rl_error_set("%s", reason);
    longjmp(current.way_out, 1);
}

/* To return without waiting would leave the function to go on with values that never came. */
RL_EXPORTED void rl_host_launcher_wait(const char *cause) {
    if (!current.active)
        return;
    current.has_waited = true;
    if (rl_launcher_allow_wait(current.device))
        return;
    rl_error_set("it waits for the GPU in %s, " RL_LAUNCHER_MODES, cause);
    longjmp(current.way_out, 1);
}

RL_EXPORTED void rl_host_launcher_launch(error_reader launch_error) {
    /* One that has waited may have copied its arguments to the GPU. */
    if (current.has_cpu_tensors && !current.has_waited)
        rl_host_launcher_leave("it launches a kernel, but its tensors are on cpu");
    current.launch_error = launch_error;
}

static rl_status run(thunk_type thunk, void *function, void **arguments, void *result) {
    if (setjmp(current.way_out))
        return RL_ERROR_ARGUMENT;
    const char *failure = thunk(function, arguments, result);
    RL_REQUIRE(!failure, "it threw an exception: %s", failure);
    return RL_OK;
}

/* The tensors must be on one device. `gpu` is the library's, or RL_CPU where there is none. */
RL_EXPORTED rl_status rl_host_launcher_call(thunk_type thunk, void *function,
                                            const rl_kernel_call *call, rl_device gpu,
                                            void *result) {
    const rl_tensor *first = NULL;
    for (int32_t i = 0; i < call->argument_count && !first; i++)
        first = call->arguments[i].tensor;
    const bool has_cpu_tensors = first && first->device == RL_CPU;
    rl_packed_arguments packed;
    RL_TRY(rl_arguments_pack(&packed, call, has_cpu_tensors ? RL_CPU : gpu));
    void *stream;
    if (gpu != RL_CPU) /* this makes the GPU current, for the library's own CUDA runtime too */
        RL_TRY(rl_device_stream(gpu, &stream));

    current.has_cpu_tensors = has_cpu_tensors;
    current.has_waited = false;
    current.device = gpu;
    current.launch_error = NULL;
    current.active = true;
    const rl_status status = run(thunk, function, packed.pointers, result);
    current.active = false;

    const char *failure = current.launch_error ? current.launch_error() : NULL;
    RL_TRY(rl_launcher_check_capture(gpu));
    RL_TRY(status);
    return failure ? RL_FAIL(RL_ERROR_DEVICE, "a launch failed: %s", failure) : RL_OK;
}
