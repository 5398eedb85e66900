/* The bad data that RoPE's kernels report. */
#ifndef RL_ROPE_FINDINGS_H
#define RL_ROPE_FINDINGS_H

#include "core/report.h"

enum {
    RL_BOUNDARY_FIRST_NOT_ZERO,
    RL_BOUNDARY_DECREASES,
    RL_BOUNDARY_PAST_END,
    RL_BOUNDARY_UNEVEN_CHUNKS,
    RL_POSITION_OUTSIDE_TABLE,
    RL_POSITION_OUT_OF_RANGE
};

RL_BEGIN_C

rl_status rl_rope_explain_finding(int32_t finding, long long value, long long limit);

RL_END_C

#endif
