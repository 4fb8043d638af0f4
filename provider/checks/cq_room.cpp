#include "provider/checks/cq_room.h"

#include "provider/checks/finding.h"
#include "sim/os/text.h"

namespace sv::provider {

void CqRoom::report(const sim::QpContext& qp) {
  if (cq_.ignores_overrun || reported_.exchange(true)) return;
  report_here(process_, sim::Check::cq_too_small, qp.ordinal,
              sim::concat("CQ ", cq_.ordinal, " holds ", sim::counted(cq_.capacity, "completion"),
                          ", and with this post on QP ", qp.ordinal, " its queues are owed ",
                          owed_.load()));
}

}  // namespace sv::provider
