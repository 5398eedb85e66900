#include "core/cuda.h"
#include "core/pool.h"

#include <pthread.h>
#include <stdlib.h>

/* The pool is emptied when a request finds no block and the idle ones pass either limit. */
enum { BUCKETS = 509, MAX_IDLE_BLOCKS = 16384, IDLE_SHARE_OF_MEMORY = 4 };
/* memcheck slows each launch in proportion to the blocks that exist, idle or not. */
enum { MAX_IDLE_BLOCKS_IF_PROFILED = 128 };

/* Blocks are never rounded up or split, so that compute-sanitizer sees each tensor's true end. */
typedef struct rl_block {
    struct rl_block *next_idle;
    void *data;
    int64_t bytes;
    int64_t pins;
    int64_t taken_in, pinned_in; /* the numbers of captures */
    bool reusable;               /* constants are not: callers' own streams read them */
} rl_block;

typedef struct pool {
    rl_block *idle[BUCKETS];
    int64_t idle_bytes, idle_blocks;
} pool;

static pool pools[RL_MAX_GPUS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t captures;

static _Thread_local struct {
    rl_pins *pins;
    int64_t number; /* 0 outside a capture */
} capture;

static rl_block *unlink_idle(pool *pool, rl_block **link) {
    rl_block *block = *link;
    *link = block->next_idle;
    pool->idle_bytes -= block->bytes;
    pool->idle_blocks--;
    return block;
}

/* A capture may reuse its own temporaries, since a replay repeats the order of their uses. */
static rl_block *take_idle(pool *pool, int64_t bytes) {
    rl_block *found = NULL;
    pthread_mutex_lock(&lock);
    for (rl_block **link = &pool->idle[bytes % BUCKETS]; *link; link = &(*link)->next_idle) {
        const rl_block *block = *link;
        const bool unclaimed =
            block->pins == 0 || (capture.number && block->taken_in == capture.number);
        if (block->bytes == bytes && block->reusable && unclaimed) {
            found = unlink_idle(pool, link);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

rl_status rl_pool_trim(rl_device device) {
    RL_ENTER_GPU(gpu, device);
    if (capture.number)
        return RL_OK;
    rl_gpu_open_gate(gpu);
    cudaError_t error = cudaSuccess;
    pthread_mutex_lock(&lock);
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        for (rl_block **link = &pools[device].idle[bucket]; *link && error == cudaSuccess;) {
            if ((*link)->pins > 0) {
                link = &(*link)->next_idle;
                continue;
            }
            rl_block *block = unlink_idle(&pools[device], link);
            error = cudaFree(block->data);
            free(block);
        }
    }
    pthread_mutex_unlock(&lock);
    return rl_cuda_status(error);
}

static rl_status trim_if_large(rl_device device, const rl_gpu *gpu) {
    const int64_t max_blocks = rl_is_profiled() ? MAX_IDLE_BLOCKS_IF_PROFILED : MAX_IDLE_BLOCKS;
    pthread_mutex_lock(&lock);
    const bool large = pools[device].idle_blocks > max_blocks ||
                       pools[device].idle_bytes > gpu->info.memory_bytes / IDLE_SHARE_OF_MEMORY;
    pthread_mutex_unlock(&lock);
    return large && !rl_gpu_is_gated(gpu) ? rl_pool_trim(device) : RL_OK;
}

static rl_status ask_driver(rl_storage *storage, const void *constants) {
    RL_ENTER_GPU(gpu, storage->device);
    if (!constants)
        RL_TRY(trim_if_large(storage->device, gpu));
    const size_t bytes = (size_t)storage->bytes;
    rl_status status = rl_cuda_status(cudaMalloc(&storage->data, bytes));
    if (status == RL_ERROR_MEMORY) {
        RL_TRY(rl_pool_trim(storage->device));
        status = rl_cuda_status(cudaMalloc(&storage->data, bytes));
    }
    if (status != RL_OK || !constants)
        return status == RL_ERROR_MEMORY ? rl_storage_exhausted(storage) : status;
    RL_TRY_CUDA(
        cudaMemcpyAsync(storage->data, constants, bytes, cudaMemcpyHostToDevice, gpu->side_stream));
    return rl_cuda_status(cudaStreamSynchronize(gpu->side_stream));
}

static rl_status make_block(rl_block **out, rl_storage *storage, const void *constants) {
    RL_ENTER_GPU(gpu, storage->device);
    rl_block *block = malloc(sizeof *block);
    if (!block)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    /* A caller may be capturing a graph of its own, which by default forbids allocations. */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    const rl_status status = ask_driver(storage, constants);
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (status != RL_OK) {
        free(block);
        return status;
    }
    *block = (rl_block){.data = storage->data, .bytes = storage->bytes, .reusable = !constants};
    *out = block;
    return RL_OK;
}

rl_status rl_pool_allocate(rl_storage *storage, const void *constants) {
    rl_block *block = constants ? NULL : take_idle(&pools[storage->device], storage->bytes);
    if (!block)
        RL_TRY(make_block(&block, storage, constants));
    block->taken_in = capture.number;
    storage->block = block;
    storage->data = block->data;
    rl_pool_pin(storage);
    return RL_OK;
}

void rl_pool_release(rl_storage *storage) {
    pool *pool = &pools[storage->device];
    rl_block *block = storage->block;
    pthread_mutex_lock(&lock);
    block->next_idle = pool->idle[block->bytes % BUCKETS];
    pool->idle[block->bytes % BUCKETS] = block;
    pool->idle_bytes += block->bytes;
    pool->idle_blocks++;
    pthread_mutex_unlock(&lock);
}

rl_status rl_pool_begin_capture(rl_device device, rl_pins *pins) {
    RL_ENTER_GPU(gpu, device);
    RL_TRY(trim_if_large(device, gpu)); /* the last chance before the capture ends */
    capture.pins = pins;
    capture.number = ++captures;
    return RL_OK;
}

void rl_pool_end_capture(void) {
    capture.pins = NULL;
    capture.number = 0;
}

bool rl_pool_is_capturing(void) {
    return capture.number != 0;
}

void rl_pool_pin(rl_storage *storage) {
    rl_pins *pins = capture.pins;
    rl_block *block = storage->block;
    if (!pins || block->pinned_in == capture.number)
        return;
    if (pins->count == pins->capacity) {
        const size_t capacity = 2 * pins->capacity + 16;
        void *grown = realloc((void *)pins->blocks, capacity * sizeof(rl_block *));
        if (!grown) {
            pins->incomplete = true;
            return;
        }
        pins->blocks = (rl_block **)grown;
        pins->capacity = capacity;
    }
    pins->blocks[pins->count++] = block;
    pthread_mutex_lock(&lock);
    block->pinned_in = capture.number;
    block->pins++;
    pthread_mutex_unlock(&lock);
}

void rl_pool_unpin(rl_pins *pins) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < pins->count; i++)
        pins->blocks[i]->pins--;
    pthread_mutex_unlock(&lock);
    free((void *)pins->blocks);
    *pins = (rl_pins){0};
}
