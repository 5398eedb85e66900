/* Finds a CUDA Toolkit, and loads its NVRTC. */
#include "jit/toolkit.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The toolkit that the build used. */
#ifndef ROPELAB_TOOLKIT
#define ROPELAB_TOOLKIT NULL
#endif

static rl_nvrtc nvrtc;
static char toolkit[PATH_MAX], identity[PATH_MAX + 64];
static int32_t version; /* 0 until it is loaded */

static bool join(char *path, const char *folder, const char *name) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static bool bind_functions(void *library) {
#define BIND(name)                                                                                 \
    if (!(nvrtc.name = (__typeof__(nvrtc.name))dlsym(library, "nvrtc" #name)))                     \
        return false;
    RL_NVRTC_FUNCTIONS(BIND)
#undef BIND
    return true;
}

static bool load_from(const char *folder, const char *name) {
    char path[PATH_MAX], builtins[64];
    struct stat file;
    if (!join(path, folder, name) || stat(path, &file) != 0)
        return false;
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return false;
    int major, minor;
    if (!bind_functions(library) || nvrtc.Version(&major, &minor) != NVRTC_SUCCESS || major < 12) {
        dlclose(library);
        return false;
    }
    version = 1000 * major + 10 * minor;
    /* NVRTC does not tell its patch level, so its file stands for that. */
    snprintf(identity, sizeof identity, "%d %s %lld %lld", version, path, (long long)file.st_size,
             (long long)file.st_mtime);
    /* NVRTC opens this by its bare name, which fails if the folder is not on the loader's path. */
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    if (join(path, folder, builtins))
        dlopen(path, RTLD_NOW);
    return true;
}

static bool try_toolkit(const char *root) {
    static const char *const FOLDERS[] = {"lib64", "lib", "lib/x86_64-linux-gnu",
                                          "lib/aarch64-linux-gnu"};
    char path[PATH_MAX], versioned[32];
    if (!root || !realpath(root, toolkit) || !join(path, toolkit, "include/cuda_fp16.h") ||
        access(path, R_OK) != 0)
        return false;
    snprintf(versioned, sizeof versioned, "libnvrtc.so.%d", CUDART_VERSION / 1000);
    for (size_t i = 0; i < sizeof FOLDERS / sizeof *FOLDERS; i++)
        if (join(path, toolkit, FOLDERS[i]) &&
            (load_from(path, "libnvrtc.so") || load_from(path, versioned)))
            return true;
    return false;
}

static bool try_beside_nvcc(void) {
    const char *variable = getenv("PATH");
    char *folders = variable ? strdup(variable) : NULL, *rest = folders;
    char path[PATH_MAX], nvcc[PATH_MAX];
    bool found = false;
    while (rest && !found) {
        if (!join(path, strsep(&rest, ":"), "nvcc") || !realpath(path, nvcc))
            continue;
        *strrchr(nvcc, '/') = '\0';
        found = join(path, nvcc, "..") && try_toolkit(path);
    }
    free(folders);
    return found;
}

static void find_toolkit(void) {
    if (!try_toolkit(getenv("CUDA_HOME")) && !try_toolkit(getenv("CUDA_PATH")) &&
        !try_beside_nvcc() && !try_toolkit(ROPELAB_TOOLKIT))
        try_toolkit("/usr/local/cuda");
}

rl_status rl_nvrtc_open(const rl_nvrtc **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_toolkit);
    if (!version)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "compiling needs NVRTC and the headers of CUDA Toolkit 12 or later, which "
                       "were not found; set CUDA_HOME to the toolkit's folder");
    *out = &nvrtc;
    return RL_OK;
}

rl_status rl_compiler_describe(rl_compiler_info *info) {
    const rl_nvrtc *functions;
    RL_TRY(rl_nvrtc_open(&functions));
    *info = (rl_compiler_info){.toolkit = toolkit, .identity = identity, .version = version};
    return RL_OK;
}
