#include "provider/verbs/queues/srq.h"

#include "provider/checks/acknowledgements.h"
#include "provider/verbs/queues/receive_posting.h"
#include "sim/log/event_log.h"

namespace sv::provider {

Srq::Srq(Context& context, Use<Pd> pd, const ibv_srq_attr& sizes, Use<XrcDomain> domain, Use<Cq> cq)
    : ObjectOf(context, sim::Resource::srq),
      pd_(std::move(pd)),
      domain_(std::move(domain)),
      cq_(std::move(cq)),
      max_sge_(sizes.max_sge),
      locked_(*this, receive_ring_bytes(sizes.max_wr, sizes.max_sge)),
      posts_(process(), context.device(), sim::Verb::ibv_post_srq_recv),
      device_(process(), sizes.max_wr, sizes.max_sge, pd_->number(), true),
      shadow_(sizes.max_wr),
      events_(context.async_events(), handle(), &shown()) {
  shown().srq = {.context = context.shown(),
                 .pd = &pd_->shown(),
                 .handle = handle(),
                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                 .cond = PTHREAD_COND_INITIALIZER};
  sim::ReceiveQueueContext& shared = device_.context();
  shared.async_events = events_.target();
  if (auto watch = ProcessWatch::of(shared_process()))
    checks_ = std::make_unique<PostedReceives>(std::move(watch), shared, nullptr);
  if (is_xrc()) take_number();
  if (checks_) checks_->enrol();
}

void Srq::take_number() {
  sim::ReceiveQueueContext& shared = device_.context();
  const hw::Qpn number = process().numbers().take();
  shown().type = IBV_SRQT_XRC;
  shown().xrcd = &domain_->shown();
  shown().cq = &cq_->shown().cq;
  shown().number = number.value();
  shared.xrcd = domain_->identity();
  cq_->attach({.queue = &receiver_,
               .device = {.binding = &shared.completions},
               .retired = &shared.retired,
               .is_shared = true,
               .receives = checks_.get()});
  process().numbers().point(number, sim::Ref<sim::Numbered>(device_.ref().offset()));
}

Srq::~Srq() {
  if (checks_) checks_->leave();
  if (!is_xrc()) return;
  const hw::Qpn number(shown().number);
  process().numbers().point(number, {});
  process().synchronize();
  cq_->detach(device_.context().completions);
  process().numbers().give_back(number);
}

void Srq::take_leave() {
  events_.close();
  if (device_.context().raised != events_.delivered()) events_.withdraw();
  ibv_srq& srq = shown().srq;
  await_acknowledgements(process(), {"an SRQ", "async", srq.mutex, srq.cond, srq.events_completed,
                                     events_.delivered()});
}

int Srq::post(ibv_recv_wr* list, ibv_recv_wr** bad) {
  return post_receives(
      posts_, sim::Verb::ibv_post_srq_recv, 0, mutex_, list, bad, [&](const ibv_recv_wr& wr) {
        const auto sges = checked_sges(wr, max_sge_, EINVAL);
        if (shadow_.room() == 0) [[unlikely]]
          sim::refuse(ENOMEM, "the SRQ is full (max_wr is ", shadow_.size(), ")");
        const uint32_t tag = shadow_.post(wr.wr_id);
        if (context().config().behaviour.poison_receives) [[unlikely]]
          poison_buffers(process(), pd_->number(), sges);
        if (checks_) [[unlikely]]
          checks_->note_post(wr, tag);
        device_.post(sges, tag);
        if (!fabric().records(sim::Recording::events)) [[likely]]
          return;
        sim::log_event(fabric(), {.kind = sim::EventKind::post_receive,
                                  .subject = {process().record().order},
                                  .length = static_cast<uint32_t>(total_length(sges)),
                                  .depth = shadow_.size(),
                                  .wr_id = wr.wr_id});
      });
}

void Srq::modify(ibv_srq_attr& attributes, int mask) {
  require_known(static_cast<uint32_t>(mask), IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT, "the mask");
  const std::lock_guard lock(mutex_);
  sim::ReceiveQueueContext& shared = device_.context();
  const bool resizes = (mask & IBV_SRQ_MAX_WR) != 0;
  const uint32_t capacity =
      resizes ? context().queue_size("max_wr", attributes.max_wr, &sim::Limits::max_srq_wr)
              : shared.capacity;
  const uint32_t limit = (mask & IBV_SRQ_LIMIT) != 0 ? attributes.srq_limit : shared.limit.load();
  if (limit > capacity)
    sim::refuse(EINVAL, "srq_limit is ", limit, ", and the SRQ holds ", capacity);
  if (capacity < std::max(shadow_.size(), 1U)) {
    sim::refuse(EINVAL, "max_wr is ", capacity, ", and the SRQ has ",
                sim::counted(shadow_.size(), "receive"), " outstanding");
  }
  if (resizes) {
    LockedMemory larger(*this, receive_ring_bytes(capacity, max_sge_));
    device_.resize(capacity);
    locked_ = std::move(larger);
    const sim::os::UntrackedAllocations tagged_nodes;
    shadow_.resize(capacity);
    attributes.max_wr = capacity;
  }
  if ((mask & IBV_SRQ_LIMIT) != 0) shared.limit = limit;
}

ibv_srq_attr Srq::query() const {
  return {device_.context().capacity, max_sge_, device_.context().limit};
}

}  // namespace sv::provider
