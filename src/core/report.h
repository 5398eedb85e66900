/* How a kernel tells the host about bad data that it found. */
#ifndef RL_CORE_REPORT_H
#define RL_CORE_REPORT_H

#include "core/portable.h"
#include "ropelab.h"

enum { RL_MAX_FINDINGS = 8 };

/* An operator numbers its own findings, and words them with one of these. */
typedef rl_status (*rl_explainer)(int32_t finding, long long value, long long limit);

/* Each finding has its own slot, so that racing writers cannot mix two kinds. */
typedef struct rl_report {
    struct {
        int64_t value, limit, found;
    } slot[RL_MAX_FINDINGS];
} rl_report;

RL_INLINE void rl_report_add(rl_report *report, int32_t finding, int64_t value, int64_t limit) {
    report->slot[finding].value = value;
    report->slot[finding].limit = limit;
    report->slot[finding].found = 1;
}

RL_BEGIN_C

/* Turns the first finding into an error, and clears them all. */
rl_status rl_report_take(rl_report *report, rl_explainer explain);

RL_END_C

#endif
