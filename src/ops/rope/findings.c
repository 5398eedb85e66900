#include "ops/rope/findings.h"

#include "core/error.h"

rl_status rl_rope_explain_finding(int32_t finding, long long value, long long limit) {
    switch (finding) {
    case RL_BOUNDARY_FIRST_NOT_ZERO:
        return RL_FAIL(RL_ERROR_ARGUMENT, "cu_seqlens must start at 0, got %lld", value);
    case RL_BOUNDARY_DECREASES:
        return RL_FAIL(RL_ERROR_ARGUMENT, "cu_seqlens must not decrease, but falls to %lld", value);
    case RL_BOUNDARY_PAST_END:
        return RL_FAIL(RL_ERROR_ARGUMENT, "cu_seqlens reaches %lld, but there are only %lld tokens",
                       value, limit);
    case RL_BOUNDARY_UNEVEN_CHUNKS:
        return RL_FAIL(RL_ERROR_ARGUMENT,
                       "cu_seqlens has a sequence of %lld tokens, which cp cannot cut into %lld "
                       "equal chunks",
                       value, limit);
    case RL_POSITION_OUT_OF_RANGE:
        return RL_FAIL(RL_ERROR_ARGUMENT,
                       "positions must be finite and below 2^63 in size, but that of token %lld in "
                       "sequence %lld, counting from 0, is not",
                       value, limit);
    default:
        return RL_FAIL(RL_ERROR_ARGUMENT, "position %lld is outside the table, which has %lld rows",
                       value, limit);
    }
}
