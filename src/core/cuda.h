/* The state that the library keeps for each GPU. */
#ifndef RL_CORE_CUDA_H
#define RL_CORE_CUDA_H

#include "core/backend.h"
#include "core/report.h"

#include <cuda_runtime_api.h>

/* One for each operator whose kernels report. */
enum { RL_MAX_REPORTS = 8 };

/* Host memory that kernels can read and write. */
typedef struct rl_mailbox {
    rl_report reports[RL_MAX_REPORTS];
    volatile int64_t gates_opened;
    volatile int32_t gate_timed_out;
} rl_mailbox;

typedef struct rl_gpu {
    rl_device_info info;
    struct CUctx_st *context; /* the primary one */
    cudaStream_t stream;      /* all work but a caller's own streams' */
    cudaStream_t side_stream; /* uploads constants while the other is captured or gated */
    rl_mailbox *mailbox;
    rl_explainer explainers[RL_MAX_REPORTS]; /* of the mailbox's reports, as they are claimed */
    /* The stopwatch. */
    cudaEvent_t started, stopped;
    int64_t gates_closed;
    bool stopwatch_running;
} rl_gpu;

/* A thread's stay in a GPU's context. It starts as zeros. */
typedef struct rl_visit {
    rl_gpu *gpu;
    bool pushed; /* over the caller's context */
} rl_visit;

/* The largest upload that travels as a kernel's argument, and so never waits. */
enum { RL_SMALL_UPLOAD = 2048 };

RL_BEGIN_C

/* Sets the GPU up on first use, and makes its context current. Leave after a failure too. Any
 * other call of the runtime that needs a context would take one, and leave it current. */
rl_status rl_gpu_enter(rl_device device, rl_visit *visit);
/* Puts back the context that the thread had, or none. */
void rl_gpu_leave(const rl_visit *visit);
/* False for every GPU in a forked child. */
bool rl_gpu_is_open(rl_device device);
/* Where the kernels report whose findings `explain` words. */
rl_status rl_gpu_claim_report(rl_gpu *gpu, rl_explainer explain, rl_report **report);
/* Turns the first finding of any operator into an error, and clears them all. */
rl_status rl_gpu_take_reports(rl_gpu *gpu);
/* Turns a CUDA error into a status and a message, and clears it where CUDA allows. */
rl_status rl_cuda_status(cudaError_t error);

/* In kernels/cuda. */
rl_status rl_cuda_upload_small(rl_device device, void *to, const void *from, int64_t bytes);
rl_status rl_cuda_close_gate(rl_device device, int64_t gate);

RL_END_C

#define RL_TRY_CUDA(call) RL_TRY(rl_cuda_status(call))

/* Enters a GPU until the end of the block, and declares `rl_gpu *name`. */
#define RL_ENTER_GPU(name, device)                                                                 \
    __attribute__((cleanup(rl_gpu_leave))) rl_visit name##_visit = {0};                            \
    RL_TRY(rl_gpu_enter(device, &name##_visit));                                                   \
    __attribute__((unused)) rl_gpu *const name = name##_visit.gpu

static inline bool rl_gpu_is_gated(const rl_gpu *gpu) {
    return gpu->mailbox->gates_opened < gpu->gates_closed;
}

static inline void rl_gpu_open_gate(rl_gpu *gpu) {
    gpu->mailbox->gates_opened = gpu->gates_closed;
}

#endif
