#include "provider/verbs/core/call_point.h"

#include "provider/verbs/core/guard.h"
#include "sim/faults/actions.h"

namespace sv::provider {

int CallPoint::pass(sim::Occasion occasion) {
  occasion.kind = static_cast<uint8_t>(verb_);
  std::unique_lock lock(mutex_);
  if (!point_) {
    const sim::Fabric& fabric = process_.fabric();
    point_ = std::make_unique<sim::FaultPoint>(
        process_, sim::Point::call,
        qp_ != nullptr ? sim::identity_of(fabric, process_.id(), *qp_)
                       : sim::identity_of(fabric, process_.id(), sim::PortId{device_}));
  }
  const sim::Firing rule = point_->decide(occasion);
  lock.unlock();
  const int error = rule ? sim::obey_at_call(process_, *rule, point_->party(), qp_) : 0;
  if (error == 0) return 0;
  return explain_refusal(verb_, sim::Error(error, sim::injected_by(*rule).text, true),
                         point_->party().qp);
}

}  // namespace sv::provider
