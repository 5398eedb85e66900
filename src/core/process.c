/* A forked child inherits libgomp's record of its threads but not the threads, and would wait for
 * them for ever. So a child whose parent may have had any runs its kernels on one. */
#include "core/process.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define NEVER_HAD_THREADS __libc_single_threaded
#else
#define NEVER_HAD_THREADS false
#endif

static bool claimed, threads_lost;
static _Atomic bool threads_started;

void rl_process_claim(void) {
    claimed = true;
}

bool rl_process_is_claimed(void) {
    return claimed;
}

int rl_cpu_default_threads(void) {
    return threads_lost ? 1 : omp_get_max_threads();
}

int rl_cpu_grant_threads(int wanted) {
    if (threads_lost)
        return 1;
    if (wanted > 1 && !threads_started)
        threads_started = true;
    return wanted;
}

/* A program shares libgomp with the library, so any thread that it had may have been OpenMP's. */
static void before_fork(void) {
    if (!claimed && !NEVER_HAD_THREADS)
        threads_started = true;
}

static void in_child(void) {
    threads_lost = threads_started;
}

static bool was_forked_without_exec(void) {
    enum { SPACES_FROM_NAME_TO_FLAGS = 7, PF_FORKNOEXEC = 0x40 };
    char line[512];
    FILE *file = fopen("/proc/self/stat", "r");
    if (!file)
        return false;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    for (int i = 0; field && i < SPACES_FROM_NAME_TO_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & PF_FORKNOEXEC);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, in_child);
    /* A library that is loaded after the fork has missed it. */
    if (!NEVER_HAD_THREADS && was_forked_without_exec())
        threads_started = threads_lost = true;
}
