#include "ropelab.h"

#include <nvtx3/nvToolsExt.h>

void rl_range_push(const char *name) {
    nvtxRangePushA(name);
}

void rl_range_pop(void) {
    nvtxRangePop();
}
