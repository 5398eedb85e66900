/* The device table: everything that differs between the CPU and a GPU. Callers have validated the
 * arguments, and pass no empty work. */
#ifndef RL_CORE_BACKEND_H
#define RL_CORE_BACKEND_H

#include "core/error.h"
#include "core/jobs.h"
#include "core/verdict.h"

enum { RL_MAX_GPUS = 64 };

typedef struct rl_kernels {
    rl_status (*copy_bytes)(rl_device device, void *to, const void *from, int64_t bytes);
    rl_status (*fill)(const rl_loop *loop, const rl_fill *fill);
    rl_status (*map)(const rl_map *job);
    rl_status (*reduce)(const rl_reduction *job);
    rl_status (*matmul)(const rl_product *job);
    rl_status (*gather)(const rl_gather *job);
    rl_status (*compare)(const rl_comparison *job, rl_verdict *verdict);
    rl_status (*spin)(rl_device device, double duration_us);
} rl_kernels;

typedef struct rl_backend {
    rl_status (*describe)(rl_device device, rl_device_info *info);
    rl_status (*sync)(rl_device device);
    /* Sets the storage's data. With `constants`, they are in place on return, for any stream. */
    rl_status (*allocate)(rl_storage *storage, const void *constants);
    void (*release)(rl_storage *storage);
    /* NULL on the CPU, which has no stream, no pool, no graphs and nothing to transfer. */
    rl_status (*stream)(rl_device device, void **stream);
    rl_status (*trim)(rl_device device);
    void (*pin)(rl_storage *storage);
    rl_status (*upload)(rl_device device, void *to, const void *from, int64_t bytes);
    rl_status (*download)(rl_device device, void *to, const void *from, int64_t bytes);
    const rl_kernels *kernels;
} rl_backend;

/* Chooses between two tables. A build without CUDA never names the second. */
#ifdef ROPELAB_CUDA
#define RL_FOR_DEVICE(device, on_cpu, on_gpu) ((device) == RL_CPU ? (on_cpu) : (on_gpu))
#else
#define RL_FOR_DEVICE(device, on_cpu, on_gpu) ((void)(device), (on_cpu))
#endif

RL_BEGIN_C

extern const rl_backend rl_cpu_backend, rl_cuda_backend;
extern const rl_kernels rl_cpu_kernels, rl_cuda_kernels;

/* Fails unless the device exists. */
rl_status rl_device_require(rl_device device);
/* For a device that exists. */
const rl_backend *rl_backend_of(rl_device device);

typedef struct rl_text {
    char text[192];
} rl_text;

rl_text rl_device_text(rl_device device);

RL_END_C

#endif
