/* The arithmetic of elementwise operations and reductions, shared by every device. */
#ifndef RL_CORE_ELEMENT_H
#define RL_CORE_ELEMENT_H

#include "core/loop.h"

/* Operations whose f32 result, rounded to 16 bits, is also the correctly rounded one. */
RL_INLINE bool rl_op_suits_f32(rl_op op) {
    return op != RL_OP_SIN && op != RL_OP_COS && op != RL_OP_MAX;
}

RL_INLINE float rl_apply_f32(rl_op op, float a, float b) {
    switch (op) {
    case RL_OP_NEG: return -a;
    case RL_OP_ABS: return fabsf(a);
    case RL_OP_ADD: return a + b;
    case RL_OP_SUB: return a - b;
    case RL_OP_MUL: return a * b;
    case RL_OP_DIV: return a / b;
    default: return a;
    }
}

RL_INLINE double rl_apply_f64(rl_op op, double a, double b) {
    switch (op) {
    case RL_OP_NEG: return -a;
    case RL_OP_ABS: return fabs(a);
    case RL_OP_SIN: return sin(a);
    case RL_OP_COS: return cos(a);
    case RL_OP_ADD: return a + b;
    case RL_OP_SUB: return a - b;
    case RL_OP_MUL: return a * b;
    case RL_OP_DIV: return a / b;
    case RL_OP_MAX: return a > b || a != a ? a : b; /* NaN wins */
    default: return a;
    }
}

RL_INLINE int64_t rl_apply_i64(rl_op op, int64_t a, int64_t b) {
    switch (op) {
    case RL_OP_NEG: return (int64_t)(0 - (uint64_t)a);
    case RL_OP_ABS: return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
    case RL_OP_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case RL_OP_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case RL_OP_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case RL_OP_MAX: return rl_max(a, b);
    default: return a;
    }
}

/* One element of out = op(a, b), for any mix of dtypes. */
RL_INLINE void rl_map_element(const rl_loop *loop, rl_op op, rl_loop_offsets at) {
    const rl_loop_operand *out = &loop->operand[0], *a = &loop->operand[1], *b = &loop->operand[2];
    const bool integers = rl_is_integer(out->dtype) && rl_is_integer(a->dtype) &&
                          rl_is_integer(b->dtype) && op != RL_OP_DIV && op != RL_OP_SIN &&
                          op != RL_OP_COS;
    if (op == RL_OP_COPY && out->dtype == a->dtype)
        rl_move(out->data, at.of[0], a->data, at.of[1], a->dtype);
    else if (integers)
        rl_store_i64(out->data, out->dtype, at.of[0],
                     rl_apply_i64(op, rl_load_i64(a->data, a->dtype, at.of[1]),
                                  rl_load_i64(b->data, b->dtype, at.of[2])));
    else
        rl_store_f64(out->data, out->dtype, at.of[0],
                     rl_apply_f64(op, rl_load_f64(a->data, a->dtype, at.of[1]),
                                  rl_load_f64(b->data, b->dtype, at.of[2])));
}

/* One pass of a reduction. Each of the `kept` elements is folded in `parts` parts, and
 * out[part * kept.count + element] gets the result. */
typedef struct rl_reduction {
    rl_loop kept, folded;
    int64_t parts;
    double *out;
    rl_op op;
} rl_reduction;

/* Folds steps first, first + stride, and so on below `end`. */
RL_INLINE double rl_fold(const rl_reduction *job, int64_t element, int64_t first, int64_t end,
                         int64_t stride) {
    const rl_loop_operand *in = &job->kept.operand[0];
    const int64_t base = rl_loop_locate(&job->kept, element).of[0];
    double total = job->op == RL_OP_ADD ? 0 : -INFINITY;
    for (int64_t step = first; step < end; step += stride) {
        const int64_t at = base + rl_loop_locate(&job->folded, step).of[0];
        const double value = rl_load_f64(in->data, in->dtype, at);
        total = job->op == RL_OP_ADD ? total + value : rl_apply_f64(RL_OP_MAX, total, value);
    }
    return total;
}

#endif
