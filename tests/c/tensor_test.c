/* The tensor checks that only a caller in C can reach, since Lua refuses such input first. */
#include "ropelab.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

static bool refused(rl_status status, const char *reason) {
    return status == RL_ERROR_ARGUMENT && strstr(rl_last_error(), reason);
}

static void test_operations(void) {
    double numbers[4] = {1, 2, 3, 4}, results[4];
    int32_t first = 0;
    rl_tensor a, out, row, index;
    assert(rl_tensor_wrap(&a, numbers, 2, (int64_t[]){2, 2}, NULL, RL_F64, RL_CPU) == RL_OK);
    assert(rl_tensor_wrap(&out, results, 2, a.shape, NULL, RL_F64, RL_CPU) == RL_OK);
    assert(rl_tensor_wrap(&index, &first, 1, (int64_t[]){1}, NULL, RL_I32, RL_CPU) == RL_OK);
    assert(rl_tensor_narrow(&row, &out, 0, 0, 1) == RL_OK);

    for (rl_op op = 0; op < RL_OP_COUNT; op++) {
        rl_op_info info;
        assert(rl_op_describe(op, &info) == RL_OK && info.arity >= 1);
        assert((rl_tensor_map(&out, op, &a, NULL) == RL_OK) == (info.arity == 1));
        assert((rl_tensor_map(&out, op, &a, &a) == RL_OK) == (info.arity <= 2));
    }
    assert(refused(rl_tensor_map(&out, RL_OP_COUNT, &a, &a), "is not an operation"));
    assert(refused(rl_tensor_reduce(&row, RL_OP_MUL, &a), "a reduction adds"));

    assert(rl_tensor_matmul(&out, &a, &a) == RL_OK && results[3] == 22);
    assert(refused(rl_tensor_matmul(&a, &a, &out), "overlaps the output"));
    assert(refused(rl_tensor_matmul(&row, &a, &a), "do not multiply to [1, 2]"));
    assert(refused(rl_tensor_matmul(&out, &a, &index), "do not multiply"));
    assert(refused(rl_tensor_index_select(&out, &a, 0, &index), "must have shape [1, 2]"));
    assert(refused(rl_tensor_index_select(&row, &a, 2, &index), "no dimension 2"));
    assert(refused(rl_tensor_permute(&row, &a, (int32_t[]){0, 2}), "no dimension 2"));
    assert(refused(rl_tensor_bitcast(&row, &a, RL_DTYPE_COUNT), "is not a dtype"));
}

int main(void) {
    test_operations();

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
