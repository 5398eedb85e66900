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
    cudaStream_t stream;      /* all work but a caller's own streams' */
    cudaStream_t side_stream; /* uploads constants while the other is captured or gated */
    rl_mailbox *mailbox;
    rl_explainer explainers[RL_MAX_REPORTS]; /* of the mailbox's reports, as they are claimed */
    /* The stopwatch. */
    cudaEvent_t started, stopped;
    int64_t gates_closed;
    bool stopwatch_running;
} rl_gpu;

/* The largest upload that travels as a kernel's argument, and so never waits. */
enum { RL_SMALL_UPLOAD = 2048 };

RL_BEGIN_C

/* Sets the GPU up on first use, and makes it this thread's current device. */
rl_status rl_gpu_enter(rl_device device, rl_gpu **gpu);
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

static inline bool rl_gpu_is_gated(const rl_gpu *gpu) {
    return gpu->mailbox->gates_opened < gpu->gates_closed;
}

static inline void rl_gpu_open_gate(rl_gpu *gpu) {
    gpu->mailbox->gates_opened = gpu->gates_closed;
}

#endif
