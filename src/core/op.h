/* The table of elementwise operations, and their arithmetic, on host or device. */
#ifndef RL_CORE_OP_H
#define RL_CORE_OP_H

#include "core/portable.h"
#include "ropelab.h"

/* Each operation's number, its rl_op_info, and whether f32 suits it: rl_apply_f32 has it, and that
 * result, rounded to 16 bits, is also the correctly rounded one. */
#define RL_EACH_OP(ROW)                                                                            \
    ROW(RL_OP_COPY, 1, RL_RESULT_CHOSEN, true)                                                     \
    ROW(RL_OP_NEG, 1, RL_RESULT_PROMOTED, true)                                                    \
    ROW(RL_OP_ABS, 1, RL_RESULT_PROMOTED, true)                                                    \
    ROW(RL_OP_SIN, 1, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_COS, 1, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_ADD, 2, RL_RESULT_PROMOTED, true)                                                    \
    ROW(RL_OP_SUB, 2, RL_RESULT_PROMOTED, true)                                                    \
    ROW(RL_OP_MUL, 2, RL_RESULT_PROMOTED, true)                                                    \
    ROW(RL_OP_DIV, 2, RL_RESULT_FLOATING, true)                                                    \
    ROW(RL_OP_MAX, 2, RL_RESULT_PROMOTED, false)                                                   \
    ROW(RL_OP_MIN, 2, RL_RESULT_PROMOTED, false)                                                   \
    ROW(RL_OP_EXP, 1, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_LOG, 1, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_SQRT, 1, RL_RESULT_FLOATING, false)                                                  \
    ROW(RL_OP_RSQRT, 1, RL_RESULT_FLOATING, false)                                                 \
    ROW(RL_OP_TANH, 1, RL_RESULT_FLOATING, false)                                                  \
    ROW(RL_OP_SIGMOID, 1, RL_RESULT_FLOATING, false)                                               \
    ROW(RL_OP_ERF, 1, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_FLOOR, 1, RL_RESULT_PROMOTED, false)                                                 \
    ROW(RL_OP_POW, 2, RL_RESULT_FLOATING, false)                                                   \
    ROW(RL_OP_LT, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_LE, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_GT, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_GE, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_EQ, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_NE, 2, RL_RESULT_BOOL, false)                                                        \
    ROW(RL_OP_WHERE, 3, RL_RESULT_CHOSEN, false)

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

/* NaN wins a maximum and a minimum. */
RL_INLINE double rl_apply_f64(rl_op op, double a, double b, double c) {
    switch (op) {
    case RL_OP_NEG: return -a;
    case RL_OP_ABS: return fabs(a);
    case RL_OP_SIN: return sin(a);
    case RL_OP_COS: return cos(a);
    case RL_OP_ADD: return a + b;
    case RL_OP_SUB: return a - b;
    case RL_OP_MUL: return a * b;
    case RL_OP_DIV: return a / b;
    case RL_OP_MAX: return a > b || a != a ? a : b;
    case RL_OP_MIN: return a < b || a != a ? a : b;
    case RL_OP_EXP: return exp(a);
    case RL_OP_LOG: return log(a);
    case RL_OP_SQRT: return sqrt(a);
    case RL_OP_RSQRT: return 1 / sqrt(a);
    case RL_OP_TANH: return tanh(a);
    case RL_OP_SIGMOID: return 1 / (1 + exp(-a));
    case RL_OP_ERF: return erf(a);
    case RL_OP_FLOOR: return floor(a);
    case RL_OP_POW: return b == 2 ? a * a : pow(a, b); /* the usual power, and exactly rounded */
    case RL_OP_LT: return a < b;
    case RL_OP_LE: return a <= b;
    case RL_OP_GT: return a > b;
    case RL_OP_GE: return a >= b;
    case RL_OP_EQ: return a == b;
    case RL_OP_NE: return a != b;
    case RL_OP_WHERE: return a != 0 ? b : c;
    default: return a;
    }
}

/* For an operation whose result is not RL_RESULT_FLOATING. Overflow wraps. */
RL_INLINE int64_t rl_apply_i64(rl_op op, int64_t a, int64_t b) {
    switch (op) {
    case RL_OP_NEG: return (int64_t)(0 - (uint64_t)a);
    case RL_OP_ABS: return a < 0 ? (int64_t)(0 - (uint64_t)a) : a;
    case RL_OP_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case RL_OP_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case RL_OP_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case RL_OP_MAX: return rl_max(a, b);
    case RL_OP_MIN: return rl_min(a, b);
    case RL_OP_LT: return a < b;
    case RL_OP_LE: return a <= b;
    case RL_OP_GT: return a > b;
    case RL_OP_GE: return a >= b;
    case RL_OP_EQ: return a == b;
    case RL_OP_NE: return a != b;
    default: return a;
    }
}

/* A reduction's operation is RL_OP_ADD, RL_OP_MAX or RL_OP_MIN. */
RL_INLINE double rl_fold_start(rl_op op) {
    return op == RL_OP_ADD ? 0 : op == RL_OP_MAX ? -INFINITY : INFINITY;
}

RL_INLINE double rl_fold(rl_op op, double total, double value) {
    return op == RL_OP_ADD   ? total + value
           : op == RL_OP_MAX ? rl_apply_f64(RL_OP_MAX, total, value, 0)
                             : rl_apply_f64(RL_OP_MIN, total, value, 0);
}

#endif
