/* Users' kernels in a build that has no CUDA. */
#include "jit/launcher.h"

#ifndef ROPELAB_CUDA
static rl_status needs_cuda(void) {
    return RL_FAIL(RL_ERROR_UNSUPPORTED,
                   "this build has no CUDA; install the CUDA Toolkit and build ropelab again");
}

rl_status rl_compiler_describe(rl_compiler_info *info) {
    (void)info;
    return needs_cuda();
}

rl_status rl_program_compile(rl_program *out, const rl_source *source) {
    (void)out, (void)source;
    return needs_cuda();
}

void rl_program_release(rl_program *program) {
    (void)program;
}

rl_status rl_kernel_load(rl_kernel **out, rl_device device, const void *cubin, const char *symbol) {
    (void)out, (void)device, (void)cubin, (void)symbol;
    return needs_cuda();
}

rl_status rl_kernel_launch(rl_kernel *kernel, const rl_kernel_call *call) {
    (void)kernel, (void)call;
    return needs_cuda();
}

rl_status rl_kernel_launch_with(rl_kernel *kernel, const rl_kernel_call *call,
                                const rl_launch_options *options) {
    (void)kernel, (void)call, (void)options;
    return needs_cuda();
}

rl_status rl_kernel_set(rl_kernel *kernel, const char *symbol, const rl_tensor *value) {
    (void)kernel, (void)symbol, (void)value;
    return needs_cuda();
}

rl_status rl_tma_encode(void *map, rl_device device, const rl_tensor *tensor,
                        const rl_tma_options *options) {
    (void)map, (void)device, (void)tensor, (void)options;
    return needs_cuda();
}

rl_status rl_kernel_occupancy(rl_kernel *kernel, int32_t block_size, uint32_t shared_bytes,
                              rl_occupancy *occupancy) {
    (void)kernel, (void)block_size, (void)shared_bytes, (void)occupancy;
    return needs_cuda();
}

bool rl_launcher_allow_wait(rl_device device) {
    (void)device;
    return true;
}

rl_status rl_launcher_check_capture(rl_device device) {
    (void)device;
    return RL_OK;
}

void rl_range_push(const char *name) {
    (void)name;
}

void rl_range_pop(void) {}
#endif
