#include "core/driver.h"

#include "core/cuda.h"

#include <dlfcn.h>
#include <pthread.h>

rl_driver_functions rl_driver;
static const char *missing;

static void *look_up(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function)
        missing = name;
    return function;
}

/* The argument expands first, to the version that cuda.h declares: cuCtxPopCurrent_v2. */
#define SYMBOL(function) QUOTED(function)
#define QUOTED(word) #word

/* Not through the runtime, whose calls may give the thread a context. */
static void bind_functions(void) {
    static const char LIBRARY[] = "libcuda.so.1";
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        missing = LIBRARY;
        return;
    }
#define BIND(name) rl_driver.name = (__typeof__(rl_driver.name))look_up(library, SYMBOL(cu##name));
    RL_DRIVER_FUNCTIONS(BIND)
#undef BIND
}

rl_status rl_driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_functions);
    return missing ? RL_FAIL(RL_ERROR_UNSUPPORTED, "the NVIDIA driver lacks %s", missing) : RL_OK;
}

rl_status rl_driver_status(CUresult result) {
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "the driver refuses the cubin: it is damaged, for "
                                             "another GPU, or from a CUDA newer than the driver");
    /* The driver and the runtime number their errors alike. */
    return rl_cuda_status((cudaError_t)result);
}
