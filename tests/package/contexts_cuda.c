/* Calls the library from each state of a thread's CUDA context, and from a forked child.
 * library_spec.lua runs it. */
#include "ropelab.h"

#include <assert.h>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static CUcontext expected;

static void check(rl_status status, const char *call) {
    CUcontext current;
    assert(cuCtxGetCurrent(&current) == CUDA_SUCCESS);
    if (status == RL_OK && current == expected)
        return;
    fprintf(stderr, "%s: %s\n", call, status ? rl_last_error() : "it changed the context");
    exit(1);
}

#define CHECK(call) check(call, #call)

static void launch_own_kernel(void) {
    rl_device_info info;
    CHECK(rl_device_describe(0, &info));
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=sm_%d", info.arch);
    const rl_source source = {.text = "extern \"C\" __global__ void idle() {}",
                              .name = "idle.cu",
                              .options = (const char *[]){arch},
                              .option_count = 1};
    static rl_program program;
    if (!program.cubin)
        CHECK(rl_program_compile(&program, &source));
    rl_kernel *kernel;
    rl_occupancy occupancy;
    CHECK(rl_kernel_load(&kernel, 0, program.cubin, "idle"));
    CHECK(rl_kernel_occupancy(kernel, 0, 0, &occupancy));
    CHECK(rl_kernel_launch(kernel, &(rl_kernel_call){.grid = {1, 1, 1}, .block = {1, 1, 1}}));
}

static void use_gpu(void) {
    const int64_t shape[] = {1, 64, 2, 64};
    rl_tensor x, y, host;
    CHECK(rl_tensor_empty(&x, 4, shape, RL_F32, 0));
    CHECK(rl_tensor_empty(&y, 4, shape, RL_F32, 0));
    CHECK(rl_tensor_empty(&host, 4, shape, RL_F32, RL_CPU));
    CHECK(rl_tensor_fill(&x, &(rl_fill){.kind = RL_FILL_NORMAL}));
    CHECK(rl_tensor_copy(&host, &x));
    CHECK(rl_tensor_copy(&x, &host));

    rl_rope *rope;
    rl_verdict verdict;
    const rl_rope_call call = {.x = {&x}, .y = {&y}};
    CHECK(rl_rope_create(&rope, &(rl_rope_options){.head_dim = 64}));
    CHECK(rl_rope_apply(rope, &call));
    CHECK(rl_rope_check(rope, &call, &(rl_tolerance){0}, NULL, &verdict));
    assert(verdict.mismatches == 0);
    const rl_rope_call refused = {.x = {&x}, .y = {&y}, .config.vector_bytes = 3};
    CHECK(rl_rope_apply(rope, &refused) == RL_OK);

    rl_graph *graph;
    rl_lap lap;
    CHECK(rl_graph_begin(0));
    CHECK(rl_rope_apply(rope, &call));
    CHECK(rl_graph_end(&graph));
    CHECK(rl_stopwatch_start(0));
    CHECK(rl_graph_launch(graph));
    CHECK(rl_stopwatch_stop(0, &lap));
    rl_graph_destroy(graph);

    void *stream;
    rl_gpu_state state;
    launch_own_kernel();
    rl_gpu_state_read(0, &state);
    CHECK(rl_device_stream(0, &stream));
    CHECK(rl_sync());
    rl_rope_destroy(rope);
    rl_tensor_release(&x);
    rl_tensor_release(&y);
    rl_tensor_release(&host);
    CHECK(rl_memory_trim(0));
}

static void fail_in_child(void) {
    rl_tensor x, y;
    CHECK(rl_tensor_empty(&x, 1, (int64_t[]){8}, RL_F32, 0));
    if (fork() == 0) {
        alarm(10);
        assert(rl_tensor_fill(&x, &(rl_fill){0}) == RL_ERROR_UNSUPPORTED);
        assert(strstr(rl_last_error(), "forked"));
        assert(rl_tensor_empty(&y, 1, x.shape, RL_F32, 0) == RL_ERROR_UNSUPPORTED);
        assert(strstr(rl_last_error(), "forked"));
        rl_tensor_release(&x);
        assert(rl_tensor_empty(&y, 1, (int64_t[]){1 << 16}, RL_F32, RL_CPU) == RL_OK);
        _exit(rl_tensor_fill(&y, &(rl_fill){0}) || rl_sync());
    }
    int status;
    wait(&status);
    assert(status == 0);
    CHECK(rl_tensor_fill(&x, &(rl_fill){0}));
    CHECK(rl_sync());
}

int main(void) {
    CUdevice device;
    CUcontext own, popped;
    assert(cuInit(0) == CUDA_SUCCESS && cuDeviceGet(&device, 0) == CUDA_SUCCESS);
    fputs("with no context\n", stderr);
    use_gpu();

    fputs("in the primary context\n", stderr);
    assert(cuDevicePrimaryCtxRetain(&expected, device) == CUDA_SUCCESS);
    assert(cuCtxSetCurrent(expected) == CUDA_SUCCESS);
    CUcontext primary = expected;
    use_gpu();

    fputs("in the program's own context, on top of the primary one\n", stderr);
#if CUDA_VERSION >= 13000
    assert(cuCtxCreate(&own, NULL, 0, device) == CUDA_SUCCESS);
#else
    assert(cuCtxCreate(&own, 0, device) == CUDA_SUCCESS);
#endif
    expected = own;
    use_gpu();
    assert(cuCtxPopCurrent(&popped) == CUDA_SUCCESS && popped == own);
    expected = primary;
    CHECK(rl_sync());

    fputs("in a forked child\n", stderr);
    fail_in_child();
    return 0;
}
