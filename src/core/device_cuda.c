/* A GPU's entry in the device table. */
#include "core/cuda.h"
#include "core/driver.h"
#include "core/pool.h"
#include "core/process.h"

#include <pthread.h>
#include <stdio.h>

static rl_cuda_info cuda_info;
static rl_gpu gpus[RL_MAX_GPUS];
static _Atomic bool is_open[RL_MAX_GPUS];

static bool forked;

static const char FORKED[] = "CUDA does not work in a child that was forked after CUDA started; "
                             "fork earlier, or start a new program";
static const char CANNOT_START[] =
    "CUDA cannot be initialised, as happens in a child that was forked after CUDA started";

static void forget_gpus(void) {
    forked = true;
    for (rl_device device = 0; device < RL_MAX_GPUS; device++)
        is_open[device] = false;
    if (cuda_info.gpus > 0) {
        cuda_info.gpus = 0;
        cuda_info.why_no_gpu = FORKED;
    }
}

static void find_gpus(void) {
    pthread_atfork(NULL, NULL, forget_gpus);
    int count = 0, driver = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    cudaDriverGetVersion(&driver);
    cudaGetLastError();
    cuda_info = (rl_cuda_info){.runtime_version = CUDART_VERSION, .driver_version = driver};
    if (error == cudaSuccess && count > 0)
        cuda_info.gpus = (int32_t)rl_min(count, RL_MAX_GPUS);
    else if (error == cudaErrorInitializationError)
        cuda_info.why_no_gpu = CANNOT_START;
    else if (driver == 0)
        cuda_info.why_no_gpu = "no NVIDIA driver is installed";
    else if (error == cudaErrorInsufficientDriver)
        cuda_info.why_no_gpu = "the NVIDIA driver is older than this build's CUDA Toolkit";
    else
        cuda_info.why_no_gpu = cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error);
}

void rl_cuda_describe(rl_cuda_info *info) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_gpus);
    *info = cuda_info;
}

static rl_status explain_missing_code(void) {
    int device = 0;
    cudaGetDevice(&device);
    const rl_device_info *info = &gpus[device].info;
    return RL_FAIL(RL_ERROR_UNSUPPORTED,
                   "this build has no code for the %s (sm_%d); rebuild with "
                   "-DCMAKE_CUDA_ARCHITECTURES=%d and a CUDA Toolkit that supports it",
                   info->name, info->arch, info->arch);
}

/* By number, since CUDA 12's earlier headers lack some of the names. */
enum {
    ERROR_CONTAINED = 226,
    ERROR_TENSOR_MEMORY_LEAK = 721,
    ERROR_MPS_CLIENT_TERMINATED = 810,
    ERROR_EXTERNAL_DEVICE = 911
};

rl_status rl_cuda_status(cudaError_t error) {
    if (error == cudaSuccess)
        return RL_OK;
    cudaGetLastError();
    switch ((int)error) {
    case cudaErrorInitializationError: return RL_FAIL(RL_ERROR_UNSUPPORTED, "%s", CANNOT_START);
    case cudaErrorMemoryAllocation: return RL_FAIL(RL_ERROR_MEMORY, "out of memory on the GPU");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction: /* what a query about such a kernel may give */
    case cudaErrorUnsupportedPtxVersion: return explain_missing_code();
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidPc:
    case cudaErrorHardwareStackError:
    case cudaErrorAssert:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case ERROR_CONTAINED:
    case ERROR_TENSOR_MEMORY_LEAK:
    case ERROR_MPS_CLIENT_TERMINATED:
    case ERROR_EXTERNAL_DEVICE:
        return RL_FAIL(RL_ERROR_FAULT, "GPU fault: %s; this process can use CUDA no more",
                       cudaGetErrorString(error));
    default: return RL_FAIL(RL_ERROR_DEVICE, "CUDA: %s", cudaGetErrorString(error));
    }
}

static rl_status describe(rl_device device, rl_device_info *info) {
    if (is_open[device]) {
        *info = gpus[device].info;
        return RL_OK;
    }
    struct cudaDeviceProp properties;
    RL_TRY_CUDA(cudaGetDeviceProperties(&properties, device));
    *info = (rl_device_info){.memory_bytes = (int64_t)properties.totalGlobalMem,
                             .cache_bytes = properties.l2CacheSize,
                             .processors = properties.multiProcessorCount,
                             .arch = properties.major * 10 + properties.minor};
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    return RL_OK;
}

static rl_status create_resources(rl_device device) {
    rl_gpu *gpu = &gpus[device];
    RL_TRY(describe(device, &gpu->info));
    RL_TRY_CUDA(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamDefault));
    RL_TRY_CUDA(cudaStreamCreateWithFlags(&gpu->side_stream, cudaStreamNonBlocking));
    RL_TRY_CUDA(cudaEventCreate(&gpu->started));
    RL_TRY_CUDA(cudaEventCreate(&gpu->stopped));
    RL_TRY_CUDA(cudaHostAlloc((void **)&gpu->mailbox, sizeof *gpu->mailbox, cudaHostAllocMapped));
    *gpu->mailbox = (rl_mailbox){0};
    is_open[device] = true;
    return RL_OK;
}

bool rl_gpu_is_open(rl_device device) {
    return is_open[device];
}

/* Whether a context is one that a script of the executable made for itself. */
static bool is_foreign(CUcontext context) {
    for (rl_device device = 0; context && device < RL_MAX_GPUS; device++)
        if (is_open[device] && gpus[device].context == context)
            return false;
    return context != NULL;
}

static rl_status make_current(rl_device device, rl_visit *visit) {
    /* Asking is far cheaper than setting. */
    CUcontext current = NULL;
    if (rl_driver.CtxGetCurrent(&current) == CUDA_SUCCESS && current == gpus[device].context)
        return RL_OK;
    if (rl_process_is_claimed() && !is_foreign(current))
        return rl_cuda_status(cudaSetDevice(device));
    RL_TRY_DRIVER(CtxPushCurrent(gpus[device].context));
    visit->pushed = true;
    return RL_OK;
}

static rl_status open_gpu(rl_device device, rl_visit *visit) {
    RL_TRY(rl_driver_open());
    if (!gpus[device].context) {
        CUdevice handle;
        CUcontext context;
        RL_TRY_DRIVER(DeviceGet(&handle, device));
        RL_TRY_DRIVER(DevicePrimaryCtxRetain(&context, handle));
        gpus[device].context = context;
    }
    RL_TRY(make_current(device, visit));
    /* A caller may be capturing a graph of its own, which by default forbids allocations. */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    const rl_status status = create_resources(device);
    cudaThreadExchangeStreamCaptureMode(&mode);
    return status;
}

rl_status rl_gpu_enter(rl_device device, rl_visit *visit) {
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    visit->gpu = &gpus[device];
    if (is_open[device])
        return make_current(device, visit);
    if (forked)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "%s", FORKED);
    pthread_mutex_lock(&opening);
    const rl_status status =
        is_open[device] ? make_current(device, visit) : open_gpu(device, visit);
    pthread_mutex_unlock(&opening);
    return status;
}

void rl_gpu_leave(const rl_visit *visit) {
    CUcontext ours;
    if (visit->pushed)
        rl_driver.CtxPopCurrent(&ours);
}

rl_status rl_gpu_claim_report(rl_gpu *gpu, rl_explainer explain, rl_report **report) {
    for (int32_t i = 0; i < RL_MAX_REPORTS; i++) {
        rl_explainer owner = __atomic_load_n(&gpu->explainers[i], __ATOMIC_RELAXED);
        if (!owner)
            owner = __sync_val_compare_and_swap(&gpu->explainers[i], NULL, explain);
        if (!owner || owner == explain) {
            *report = &gpu->mailbox->reports[i];
            return RL_OK;
        }
    }
    return RL_FAIL(RL_ERROR_UNSUPPORTED, "more than %d operators report from a GPU",
                   RL_MAX_REPORTS);
}

rl_status rl_gpu_take_reports(rl_gpu *gpu) {
    rl_status status = RL_OK;
    for (int32_t i = RL_MAX_REPORTS - 1; i >= 0; i--) { /* backwards: the last message stands */
        const rl_explainer explain = __atomic_load_n(&gpu->explainers[i], __ATOMIC_RELAXED);
        const rl_status found =
            explain ? rl_report_take(&gpu->mailbox->reports[i], explain) : RL_OK;
        status = found == RL_OK ? status : found;
    }
    return status;
}

/* Waiting behind a closed gate would last until the gate's time-out, so it is opened. */
static rl_status prepare_to_wait(rl_gpu *gpu) {
    RL_REQUIRE(!rl_pool_is_capturing(),
               "cannot wait for the GPU (to synchronise, or to move values to or from the CPU) "
               "while a graph is captured");
    rl_gpu_open_gate(gpu);
    return RL_OK;
}

static rl_status sync_gpu(rl_device device) {
    RL_ENTER_GPU(gpu, device);
    RL_TRY(prepare_to_wait(gpu));
    RL_TRY_CUDA(cudaDeviceSynchronize());
    return rl_gpu_take_reports(gpu);
}

static rl_status stream_of(rl_device device, void **stream) {
    RL_ENTER_GPU(gpu, device);
    *stream = gpu->stream;
    return RL_OK;
}

static rl_status upload(rl_device device, void *to, const void *from, int64_t bytes) {
    if (bytes <= RL_SMALL_UPLOAD)
        return rl_cuda_upload_small(device, to, from, bytes);
    RL_ENTER_GPU(gpu, device);
    RL_TRY(prepare_to_wait(gpu));
    RL_TRY_CUDA(cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyHostToDevice, gpu->stream));
    return rl_cuda_status(cudaStreamSynchronize(gpu->stream));
}

static rl_status download(rl_device device, void *to, const void *from, int64_t bytes) {
    RL_ENTER_GPU(gpu, device);
    RL_TRY(prepare_to_wait(gpu));
    RL_TRY_CUDA(cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToHost, gpu->stream));
    RL_TRY_CUDA(cudaStreamSynchronize(gpu->stream));
    return rl_gpu_take_reports(gpu);
}

/* In a forked child the pool's lock may be held by a thread that is gone. */
static void release(rl_storage *storage) {
    if (!forked)
        rl_pool_release(storage);
}

const rl_backend rl_cuda_backend = {
    .describe = describe,
    .sync = sync_gpu,
    .allocate = rl_pool_allocate,
    .release = release,
    .stream = stream_of,
    .trim = rl_pool_trim,
    .pin = rl_pool_pin,
    .upload = upload,
    .download = download,
    .kernels = &rl_cuda_kernels,
};
