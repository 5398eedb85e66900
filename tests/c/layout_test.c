/* Compiled programs, and the Python binding, depend on where the fields of these structs lie. */
#include "ropelab.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

static_assert(sizeof(rl_tensor) == 160, "rl_tensor");
static_assert(sizeof(rl_tolerance) == 40 && sizeof(rl_verdict) == 80, "the structs of a check");
static_assert(sizeof(rl_rope_scaling) == 152 && sizeof(rl_rope_config) == 44, "the inner structs");
static_assert(sizeof(rl_rope_options) == 352 && offsetof(rl_rope_options, inv_freq) == 216,
              "rl_rope_options");
static_assert(sizeof(rl_rope_call) == 200 && offsetof(rl_rope_call, stream) == 128, "rl_rope_call");

static bool names_reserved(rl_status status) {
    return status == RL_ERROR_ARGUMENT && strstr(rl_last_error(), "reserved must be zero");
}

int main(void) {
    rl_rope *rope;
    const rl_rope_options options[] = {{.head_dim = 2, .reserved[3] = 1},
                                       {.head_dim = 2, .scaling.reserved = {1, 1, 1, 1}},
                                       {.head_dim = 2}};
    assert(names_reserved(rl_rope_create(&rope, &options[0])));
    assert(names_reserved(rl_rope_create(&rope, &options[1])));
    assert(rl_rope_create(&rope, &options[2]) == RL_OK);

    float data[2] = {0};
    rl_tensor x;
    assert(rl_tensor_wrap(&x, data, 4, (int64_t[]){1, 1, 1, 2}, NULL, RL_F32, RL_CPU) == RL_OK);
    const rl_rope_call calls[] = {{.x = {&x}, .inplace = true, .reserved[0] = 1},
                                  {.x = {&x}, .inplace = true, .config.reserved[3] = 1},
                                  {.x = {&x}, .inplace = true}};
    assert(names_reserved(rl_rope_apply(rope, &calls[0])));
    assert(names_reserved(rl_rope_apply(rope, &calls[1])));
    assert(rl_rope_apply(rope, &calls[2]) == RL_OK);
    rl_rope_destroy(rope);
    return 0;
}
