/* What the driver is told of a tensor map. */
#include "jit/tma.h"

#include <assert.h>

int main(void) {
    _Alignas(16) float data[4];
    const int64_t shape[] = {3, 1, 5, 7}, strides[] = {80, 3, 12, 1};
    const rl_tma_options options = {.box = {2, 1, 3, 4}};
    rl_tensor x;
    rl_tma_plan plan;
    assert(rl_tensor_wrap(&x, data, 4, shape, strides, RL_F32, RL_CPU) == RL_OK);
    assert(rl_tma_make_plan(&plan, &x, &options) == RL_OK);

    const uint64_t sizes[] = {7, 5, 1, 3}, bytes[] = {4, 48, 240, 320};
    const uint32_t box[] = {4, 3, 1, 2};
    assert(memcmp(plan.sizes, sizes, sizeof sizes) == 0);
    assert(memcmp(plan.strides, bytes, sizeof bytes) == 0);
    assert(memcmp(plan.box, box, sizeof box) == 0);
    return 0;
}
