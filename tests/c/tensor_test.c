/* The tensor checks that only a caller in C can reach, since Lua refuses such input first. */
#include "ropelab.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

static bool refused(rl_status status, const char *reason) {
    return status == RL_ERROR_ARGUMENT && strstr(rl_last_error(), reason);
}

int main(void) {
    rl_tensor x;
    assert(refused(rl_tensor_empty(&x, 1, NULL, RL_I32, RL_CPU), "the shape is missing"));
    assert(rl_tensor_empty(&x, 0, NULL, RL_I32, RL_CPU) == RL_OK);

    assert(refused(rl_tensor_fill(&x, NULL), "the fill is missing"));
    rl_fill fill = {.kind = RL_FILL_INTEGERS, .low = INT32_MAX, .high = 0x1p31};
    assert(rl_tensor_fill(&x, &fill) == RL_OK && *(int32_t *)x.data == INT32_MAX);
    fill.high++;
    assert(refused(rl_tensor_fill(&x, &fill), "a range that dtype i32 can hold"));
    fill = (rl_fill){.kind = RL_FILL_INTEGERS, .low = -0x1p31 - 1};
    assert(refused(rl_tensor_fill(&x, &fill), "a range that dtype i32 can hold"));

    rl_verdict verdict;
    assert(refused(rl_tensor_compare(&x, &x, NULL, &verdict), "the tolerance is missing"));
    assert(refused(rl_tensor_compare(&x, &x, &(rl_tolerance){0}, NULL), "the verdict is missing"));

    assert(rl_memory_trim(RL_CPU) == RL_OK && rl_memory_in_use(RL_CPU) == sizeof(int32_t));
    rl_tensor_release(&x);
    assert(rl_memory_in_use(RL_CPU) == 0);
    return 0;
}
