/* Elementwise maps: checked here, run by a device's kernels. */
#include "core/tensor.h"

#define ROW(number, arity, result, suits_f32) [number] = {{arity, result}, suits_f32},
static const struct {
    rl_op_info info;
    bool suits_f32;
} ops[RL_OP_COUNT] = {RL_EACH_OP(ROW)};
#undef ROW

rl_status rl_op_describe(rl_op op, rl_op_info *info) {
    RL_REQUIRE(op >= 0 && op < RL_OP_COUNT, "%d is not an operation", op);
    *info = ops[op].info;
    return RL_OK;
}

static rl_map_kind choose_kind(rl_op op, const rl_loop *loop) {
    const rl_dtype out = loop->operand[0].dtype;
    if (op == RL_OP_COPY && out == loop->operand[1].dtype)
        return RL_MAP_MOVE;
    if (op == RL_OP_WHERE)
        return out == RL_F64 || rl_fits_f32(out) ? RL_MAP_F64 : RL_MAP_CHOOSE;
    bool in_f32 = ops[op].suits_f32, in_i64 = ops[op].info.result != RL_RESULT_FLOATING;
    for (int32_t i = 0; i <= ops[op].info.arity; i++) {
        in_f32 = in_f32 && rl_fits_f32(loop->operand[i].dtype);
        in_i64 = in_i64 && rl_is_integer(loop->operand[i].dtype);
    }
    return in_f32 ? RL_MAP_F32 : in_i64 ? RL_MAP_I64 : RL_MAP_F64;
}

rl_map rl_map_make(rl_op op, const rl_tensor *const *tensors) {
    rl_map job;
    job.op = op;
    job.arity = ops[op].info.arity;
    job.loop = rl_loop_over(RL_MEMORY_ORDER, 1 + job.arity, tensors);
    job.kind = choose_kind(op, &job.loop);
    return job;
}

static rl_status map(const rl_tensor *out, rl_op op, const rl_tensor *const *inputs,
                     const char *const *names) {
    RL_REQUIRE(out, "the output is missing");
    RL_TRY(rl_tensor_use_as_output(out, "the output", out->device));
    rl_tensor views[RL_LOOP_OPERANDS - 1];
    const rl_tensor *const tensors[RL_LOOP_OPERANDS] = {out, &views[0], &views[1], &views[2]};
    for (int32_t i = 0; i < ops[op].info.arity && i < RL_LOOP_OPERANDS - 1; i++) {
        RL_TRY(rl_tensor_use_as_input(inputs[i], names[i], out));
        const rl_tensor borrowed = rl_tensor_borrow(inputs[i]);
        RL_TRY(rl_tensor_expand(&views[i], &borrowed, out->ndim, out->shape));
    }
    const rl_map job = rl_map_make(op, tensors);
    return job.loop.count ? rl_backend_of(out->device)->kernels->map(&job) : RL_OK;
}

rl_status rl_tensor_map(const rl_tensor *out, rl_op op, const rl_tensor *a, const rl_tensor *b) {
    rl_op_info info;
    RL_TRY(rl_op_describe(op, &info));
    RL_REQUIRE(info.arity <= 2, "operation %d takes three operands: use rl_tensor_where", op);
    static const char *const names[] = {"the first operand", "the second operand", NULL};
    return map(out, op, (const rl_tensor *[]){a, b, NULL}, names);
}

rl_status rl_tensor_where(const rl_tensor *out, const rl_tensor *condition, const rl_tensor *a,
                          const rl_tensor *b) {
    RL_TRY(rl_tensor_use(condition, "the condition"));
    RL_REQUIRE(condition->dtype == RL_BOOL, "the condition must be bool, got %s",
               rl_dtype_name(condition->dtype));
    static const char *const names[] = {"the condition", "the first value", "the second value"};
    return map(out, RL_OP_WHERE, (const rl_tensor *[]){condition, a, b}, names);
}
