/* A libcuda.so.1 that has no GPU, and gives the version in MOCK_DRIVER_VERSION. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { NO_DEVICE = 100, STUB_LIBRARY = 34 };

int cuDriverGetVersion(int *version) {
    const char *text = getenv("MOCK_DRIVER_VERSION");
    *version = text ? (int)strtol(text, NULL, 10) : 0;
    return *version ? 0 : STUB_LIBRARY;
}

int cuInit(unsigned flags) {
    (void)flags;
    return NO_DEVICE;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *found) {
    (void)version, (void)flags;
    *function = NULL;
    if (strcmp(name, "cuDriverGetVersion") == 0)
        *function = (void *)cuDriverGetVersion;
    else if (strcmp(name, "cuInit") == 0)
        *function = (void *)cuInit;
    else if (strcmp(name, "cuGetProcAddress") == 0)
        *function = (void *)cuGetProcAddress_v2;
    if (found)
        *found = *function ? 0 : 1;
    return 0;
}
