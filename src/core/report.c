#include "core/report.h"

rl_status rl_report_take(rl_report *report, rl_explainer explain) {
    for (int finding = 0; finding < RL_MAX_FINDINGS; finding++) {
        if (report->slot[finding].found) {
            const rl_report taken = *report;
            *report = (rl_report){0};
            return explain(finding, taken.slot[finding].value, taken.slot[finding].limit);
        }
    }
    return RL_OK;
}
