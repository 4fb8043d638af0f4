#include "provider/verbs/queues/qp.h"

#include "provider/checks/acknowledgements.h"

namespace sv::provider {

Qp::Qp(Context& context, std::optional<sim::Resource> counted_as, ibv_qp_type type,
       void* program_context)
    : ObjectOf(context, counted_as), events_(context.async_events(), handle(), &shown()) {
  shown().qp = {.context = context.shown(),
                .qp_context = program_context,
                .handle = handle(),
                .state = IBV_QPS_RESET,
                .qp_type = type,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .cond = PTHREAD_COND_INITIALIZER};
}

void Qp::settle_events() {
  events_.close();
  if (own_context_ == nullptr) return;
  if (own_context_->raised != events_.delivered()) events_.withdraw();
  ibv_qp& qp = shown().qp;
  await_acknowledgements(process(), {sim::concat("QP ", own_context_->ordinal), "async", qp.mutex,
                                     qp.cond, qp.events_completed, events_.delivered()});
}

}  // namespace sv::provider
