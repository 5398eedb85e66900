/* The CPU's entry in the device table. */
#include "core/process.h"
#include "core/storage.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, ASSUMED_CACHE = 32 << 20 };

/* The number that a system file starts with, or 0. */
static int64_t read_number(const char *path) {
    char line[64] = "";
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    const bool has_line = fgets(line, sizeof line, file);
    fclose(file);
    return has_line ? strtoll(line, NULL, 10) : 0;
}

static int64_t memory_bytes(void) {
    const int64_t physical = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t container = read_number("/sys/fs/cgroup/memory.max");
    if (container <= 0)
        container = read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes");
    return container > 0 ? rl_min(physical, container) : physical;
}

/* sysfs gives the cache that one core sees; sysconf may give the whole socket's. */
static int64_t cache_bytes(void) {
    for (int index = 3; index >= 2; index--) {
        char path[64];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        const int64_t kilobytes = read_number(path);
        if (kilobytes > 0)
            return kilobytes * 1024;
    }
    const int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return reported > 0 ? reported : ASSUMED_CACHE;
}

static void read_model_name(char *name, size_t size) {
    snprintf(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        const char *value = strstr(line, ": ");
        if (value && strncmp(line, "model name", 10) == 0) {
            snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(file);
}

static rl_status describe(rl_device device, rl_device_info *info) {
    (void)device;
    *info = (rl_device_info){.memory_bytes = memory_bytes(),
                             .cache_bytes = cache_bytes(),
                             .processors = rl_cpu_default_threads()};
    read_model_name(info->name, sizeof info->name);
    return RL_OK;
}

static rl_status sync_nothing(rl_device device) {
    (void)device;
    return RL_OK;
}

/* Linux grants more than it has, and kills the process later; so the limit is kept here. */
static bool would_exhaust_memory(int64_t bytes) {
    static _Atomic int64_t budget;
    const int64_t wanted = rl_memory_in_use(RL_CPU) + bytes;
    if (wanted > budget)
        budget = memory_bytes() / 8 * 7;
    return wanted > budget;
}

static rl_status allocate(rl_storage *storage, const void *constants) {
    const size_t bytes = (size_t)storage->bytes;
    const bool huge = storage->bytes >= 2 * (int64_t)HUGE_PAGE;
    if (would_exhaust_memory(storage->bytes) ||
        posix_memalign(&storage->data, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return rl_storage_exhausted(storage);
    if (huge)
        madvise(storage->data, bytes, MADV_HUGEPAGE);
    if (constants)
        memcpy(storage->data, constants, bytes);
    return RL_OK;
}

static void release(rl_storage *storage) {
    free(storage->data);
}

const rl_backend rl_cpu_backend = {
    .describe = describe,
    .sync = sync_nothing,
    .allocate = allocate,
    .release = release,
    .kernels = &rl_cpu_kernels,
};
