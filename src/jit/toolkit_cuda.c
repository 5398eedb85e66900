/* Finds a CUDA Toolkit, and loads its NVRTC. */
#include "jit/toolkit.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <glob.h>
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

#ifdef __aarch64__
#define MACHINE "aarch64"
#define TARGET "sbsa-linux"
#else
#define MACHINE "x86_64"
#define TARGET "x86_64-linux"
#endif

/* lua/ropelab/kernel/tools.lua knows the same folders of headers. */
static const struct {
    const char *header, *libraries;
} LAYOUTS[] = {
    {"include/cuda_fp16.h", "lib64"},                       /* NVIDIA's installers */
    {"include/cuda_fp16.h", "lib"},                         /* pip, from CUDA 13 on */
    {"include/cuda_fp16.h", "lib/" MACHINE "-linux-gnu"},   /* Debian */
    {"targets/" TARGET "/include/cuda_fp16.h", "lib"},      /* conda */
    {"cuda_runtime/include/cuda_fp16.h", "cuda_nvrtc/lib"}, /* pip, for CUDA 12 */
};

static bool try_libraries(const char *folder) {
    if (load_from(folder, "libnvrtc.so"))
        return true;
    /* A driver that runs this build also runs the code of older compilers. */
    for (int major = CUDART_VERSION / 1000; major >= 12; major--) {
        char name[32];
        snprintf(name, sizeof name, "libnvrtc.so.%d", major);
        if (load_from(folder, name))
            return true;
    }
    return false;
}

static bool try_toolkit(const char *root) {
    char path[PATH_MAX];
    if (!root || !realpath(root, toolkit))
        return false;
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++)
        if (join(path, toolkit, LAYOUTS[i].header) && access(path, R_OK) == 0 &&
            join(path, toolkit, LAYOUTS[i].libraries) && try_libraries(path))
            return true;
    return false;
}

static bool try_site_packages(const char *folder) {
    char path[PATH_MAX], name[32];
    snprintf(name, sizeof name, "nvidia/cu%d", CUDART_VERSION / 1000);
    return (join(path, folder, name) && try_toolkit(path)) ||
           (join(path, folder, "nvidia") && try_toolkit(path));
}

/* A conda environment or a Python virtual one. */
static bool try_environment(const char *root) {
    char pattern[PATH_MAX];
    if (!root || !*root)
        return false;
    if (try_toolkit(root))
        return true;
    glob_t matches = {0};
    bool found = false;
    if (join(pattern, root, "lib/python3*/site-packages") && glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && !found; i++)
            found = try_site_packages(matches.gl_pathv[i]);
    globfree(&matches);
    return found;
}

/* The wheel finds NVIDIA's wheels beside it, whether or not their environment is active. */
static bool try_own_site_packages(void) {
    static const char NAME[] = "-packages/";
    char path[PATH_MAX];
    Dl_info self;
    if (!dladdr(toolkit, &self) || !realpath(self.dli_fname, path))
        return false;
    char *match = strstr(path, NAME);
    if (!match)
        return false;
    match[strlen(NAME) - 1] = '\0';
    return try_site_packages(path);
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
        !try_beside_nvcc() && !try_toolkit(ROPELAB_TOOLKIT) && !try_toolkit("/usr/local/cuda") &&
        !try_own_site_packages() && !try_environment(getenv("VIRTUAL_ENV")))
        try_environment(getenv("CONDA_PREFIX"));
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
