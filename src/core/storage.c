#include "core/storage.h"

#include <stdlib.h>

static _Atomic int64_t bytes_in_use[1 + RL_MAX_GPUS];
static _Atomic int64_t next_serial;

static _Thread_local struct {
    bool active;
    int64_t mark;
    rl_watch seen;
} watch;

int64_t rl_memory_in_use(rl_device device) {
    return device >= RL_CPU && device < RL_MAX_GPUS ? bytes_in_use[1 + device] : 0;
}

rl_status rl_storage_exhausted(const rl_storage *storage) {
    return RL_FAIL(RL_ERROR_MEMORY, "out of memory on %s: asked for %.1f MB with %.1f MB in use",
                   rl_device_text(storage->device).text, (double)storage->bytes / 1e6,
                   (double)rl_memory_in_use(storage->device) / 1e6);
}

rl_status rl_storage_create(rl_storage **out, rl_device device, int64_t bytes,
                            const void *constants) {
    RL_TRY(rl_device_require(device));
    rl_storage *storage = malloc(sizeof *storage);
    if (!storage)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    *storage = (rl_storage){.references = 1, .bytes = bytes, .device = device};
    storage->serial = next_serial++;
    const rl_status status = bytes ? rl_backend_of(device)->allocate(storage, constants) : RL_OK;
    if (status != RL_OK) {
        free(storage);
        return status;
    }
    bytes_in_use[1 + device] += bytes;
    *out = storage;
    return RL_OK;
}

void rl_storage_retain(rl_storage *storage) {
    if (storage)
        storage->references++;
}

void rl_storage_release(rl_storage *storage) {
    if (!storage || --storage->references > 0)
        return;
    bytes_in_use[1 + storage->device] -= storage->bytes;
    if (storage->data)
        rl_backend_of(storage->device)->release(storage);
    free(storage);
}

void rl_storage_touch(rl_storage *storage, int64_t bytes) {
    if (!storage)
        return;
    if (storage->block)
        rl_backend_of(storage->device)->pin(storage);
    if (!watch.active)
        return;
    if (storage->device == RL_CPU)
        watch.seen.touched_cpu = true;
    else
        watch.seen.touched_gpu = storage->device;
    if (storage->serial < watch.mark)
        watch.seen.largest_old_bytes =
            rl_max(watch.seen.largest_old_bytes, rl_min(bytes, storage->bytes));
}

int64_t rl_watch_mark(void) {
    return next_serial;
}

void rl_watch_begin(int64_t mark) {
    watch.active = true;
    watch.mark = mark;
    watch.seen = (rl_watch){.touched_gpu = RL_CPU};
}

void rl_watch_end(rl_watch *seen) {
    watch.active = false;
    *seen = watch.seen;
}
