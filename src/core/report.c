#include "core/report.h"

#include "core/error.h"

static rl_status explain(rl_finding finding, long long value, long long limit) {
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
    default:
        return RL_FAIL(RL_ERROR_ARGUMENT, "position %lld is outside the table, which has %lld rows",
                       value, limit);
    }
}

rl_status rl_report_take(rl_report *report) {
    for (int finding = 0; finding < RL_FINDING_COUNT; finding++) {
        if (report->slot[finding].found) {
            const rl_report taken = *report;
            *report = (rl_report){0};
            return explain((rl_finding)finding, taken.slot[finding].value,
                           taken.slot[finding].limit);
        }
    }
    return RL_OK;
}
