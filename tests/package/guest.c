/* Loads the library as a plug-in, in the way that argv[2] names. library_spec.lua runs it. */
#include "ropelab.h"

#include <assert.h>
#include <dlfcn.h>
#include <omp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) assert(((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__) == RL_OK)

enum { SIDE = 256, HANG_SECONDS = 30 };

static void *library;

static void load(const char *path) {
    library = dlopen(path, RTLD_NOW);
    assert(library);
}

/* Reaches each parallel region, with enough work for threads. */
static void use_every_kernel(void) {
    const int64_t shape[] = {1, 1, SIDE, SIDE}, side = SIDE;
    rl_tensor x, y, wide, sums, index;
    CALL(rl_tensor_empty, &x, 4, shape, RL_F32, RL_CPU);
    CALL(rl_tensor_empty, &y, 4, shape, RL_F32, RL_CPU);
    CALL(rl_tensor_empty, &wide, 4, shape, RL_F64, RL_CPU);
    CALL(rl_tensor_empty, &sums, 4, (int64_t[]){1, 1, SIDE, 1}, RL_F64, RL_CPU);
    CALL(rl_tensor_empty, &index, 1, &side, RL_I64, RL_CPU);
    CALL(rl_tensor_fill, &index, &(rl_fill){.kind = RL_FILL_ARANGE});
    CALL(rl_tensor_fill, &x, &(rl_fill){.kind = RL_FILL_NORMAL});
    CALL(rl_tensor_copy, &y, &x);
    CALL(rl_tensor_map, &y, RL_OP_NEG, &x, NULL);
    CALL(rl_tensor_reduce, &sums, RL_OP_ADD, &x);
    CALL(rl_tensor_matmul, &y, &x, &x);
    CALL(rl_tensor_index_select, &y, &x, 2, &index);
    rl_verdict verdict;
    CALL(rl_tensor_compare, &y, &x, &(rl_tolerance){.fixed = true}, &verdict);
    assert(verdict.mismatches == 0);

    rl_rope *rope;
    CALL(rl_rope_create, &rope, &(rl_rope_options){.head_dim = SIDE});
    CALL(rl_rope_reference, rope, &(rl_rope_call){.x = {&x}, .y = {&wide}});
    rl_rope_call call = {.x = {&x}, .y = {&y}, .offset = 3};
    for (call.impl = RL_IMPL_COUNT - 1; call.impl >= 0; call.impl--)
        CALL(rl_rope_apply, rope, &call);
    call.impl = RL_IMPL_FUSED;
    call.config.threads = 3;
    CALL(rl_rope_apply, rope, &call);
    CALL(rl_rope_check, rope, &call, &(rl_tolerance){0}, NULL, &verdict);
    assert(verdict.mismatches == 0);
}

static void use_own_threads(void) {
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    threads++;
    assert(threads > 1);
}

/* Returns in the child. The parent ends as the child does. */
static void become_child(void) {
    if (fork() == 0) {
        alarm(HANG_SECONDS);
        return;
    }
    int status;
    wait(&status);
    _exit(status != 0);
}

int main(int argc, char **argv) {
    assert(argc == 3);
    const char *path = argv[1], *way = argv[2];
    omp_set_num_threads(2);
    if (strcmp(way, "load_after_fork") == 0) {
        use_own_threads();
        become_child();
    }
    load(path);
    if (strcmp(way, "unload") == 0) {
        use_every_kernel();
        dlclose(library);
        assert(dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    } else if (strcmp(way, "fork_after_use") == 0) {
        use_every_kernel();
        become_child();
        become_child();
    } else if (strcmp(way, "fork_after_own_threads") == 0) {
        use_own_threads();
        become_child();
    } else if (strcmp(way, "fork_first") == 0) {
        become_child();
        rl_device_info info;
        CALL(rl_device_describe, RL_CPU, &info);
        assert(info.processors == 2);
    }
    use_every_kernel();
    return 0;
}
