#include "provider/verbs/completion/cq.h"

#include "provider/checks/acknowledgements.h"
#include "provider/verbs/completion/work_completion.h"
#include "sim/log/event_log.h"
#include "sim/log/freedoms.h"
#include "sim/memory/unmapped.h"
#include "sim/os/hash.h"

namespace sv::provider {

// CQEs may leave the ring meanwhile, so polls must not take a quiet ring for an empty CQ.
class Cq::Locked {
 public:
  explicit Locked(Cq& cq) : lock_(cq.mutex_), cq_(cq) {
    cq.has_leftovers_.store(true, std::memory_order_relaxed);
  }
  ~Locked() {
    cq_.has_leftovers_.store(
        !cq_.shadow_.is_idle() || cq_.reader_.has_backlog() || !cq_.saved_.empty(),
        std::memory_order_release);
  }

 private:
  const std::lock_guard<std::mutex> lock_;
  Cq& cq_;
};

class Cq::CarefulLanding {
 public:
  explicit CarefulLanding(Cq& cq)
      : locked_(cq),
        reader_(cq.reader_),
        usual_(std::exchange(reader_.may_land, [&cq](uint64_t address, uint32_t length) {
          if (cq.watch_) cq.watch_->owned().lift_poison({address, address + length});
          return sim::os::is_accessible(address, length, true);
        })) {}
  ~CarefulLanding() { reader_.may_land = std::move(usual_); }

 private:
  const Locked locked_;
  sim::CqReader& reader_;
  std::function<bool(uint64_t, uint32_t)> usual_;
};

Cq::Cq(Context& context, Options options)
    : ObjectOf(context, sim::Resource::cq),
      parent_domain_(std::move(options.parent_domain)),
      behaviour_(context.config().behaviour),
      watch_(ProcessWatch::of(shared_process())),
      is_unusual_(watch_ || behaviour_.short_polls || behaviour_.empty_events),
      locked_(*this, cq_ring_bytes(options.capacity)),
      polls_(process(), context.device(), sim::Verb::ibv_poll_cq),
      armings_(process(), context.device(), sim::Verb::ibv_req_notify_cq),
      reader_(process(), context.device(), options.capacity),
      room_(process(), reader_.context()),
      arming_(reader_.context()),
      completion_events_(std::move(options.channel), handle(), &shown(), &arming_),
      async_events_(context.async_events(), handle(), &shown()) {
  sim::CqContext& device = reader_.context();
  device.ignores_overrun = options.ignores_overrun;
  device.wants_timestamps = options.wants_timestamps;
  device.completion_events = completion_events_.target();
  device.async_events = async_events_.target();
  shown().cq_ex = {
      .context = context.shown(), .handle = handle(), .cqe = static_cast<int>(options.capacity)};
  if (!watch_) return;
  if (options.is_single_threaded)
    single_user_ = std::make_unique<SingleUser>("a single-threaded CQ");
  reader_.may_land = [this](uint64_t address, uint32_t length) {
    watch_->owned().lift_poison({address, address + length});
    return !sim::find_unmapped(fabric(), process().id(), 0,
                               {reinterpret_cast<void*>(address), length});
  };
}

Cq::~Cq() { process().synchronize(); }

void Cq::take_leave() {
  completion_events_.close();
  async_events_.close();
  if (reader_.context().raised != completion_events_.delivered() + async_events_.delivered()) {
    completion_events_.withdraw();
    async_events_.withdraw();
  }
  ibv_cq& cq = shown().cq;
  const std::string name = sim::concat("CQ ", reader_.context().ordinal);
  await_acknowledgements(process(), {name, "completion", cq.mutex, cq.cond,
                                     cq.comp_events_completed, completion_events_.delivered()});
  await_acknowledgements(process(), {name, "async", cq.mutex, cq.cond, cq.async_events_completed,
                                     async_events_.delivered()});
}

int Cq::poll_unusually(int budget, ibv_wc* completions, sim::Time* time) {
  const SingleUser::Stay stay(single_user_.get(), process());
  if (watch_) watch_->look();
  // An event for a solicited completion promises that all before it are there.
  const bool is_short =
      behaviour_.short_polls && budget > 1 && !was_armed_for_solicited_ &&
      sim::mix(fabric().config().seed, ordinal(), fruitful_polls_.load()) % 2 == 0;
  const int made = poll_as_usual(is_short ? 1 : budget, completions, time);
  if (made <= 0 || !(behaviour_.short_polls || behaviour_.empty_events)) return made;
  ++fruitful_polls_;
  const auto explain = [&](bool sim::Behaviour::*freedom, std::string_view deed) {
    sim::note_freedom(fabric(), process().id(), 0, freedom, sim::concat("CQ ", ordinal(), deed));
  };
  if (is_short && !is_empty())
    explain(&sim::Behaviour::short_polls,
            " gave a poll one completion, and kept others for the next");
  if (!owes_late_event(made, is_short)) return made;
  if (is_empty())
    explain(&sim::Behaviour::empty_events, " raised an event for completions that had been polled");
  sim::notify(fabric(), process().id(), reader_.context(), false);
  return made;
}

// What a short poll leaves must seem to come after it. And of the completions that a poll takes,
// all but the one that raised the last event may have come after the arming.
bool Cq::owes_late_event(int made, bool was_cut_short) {
  const sim::CqContext& device = reader_.context();
  if (const uint32_t raised = device.raised; events_seen_.exchange(raised) != raised)
    polled_since_event_ = 0;
  const bool has_unannounced = (polled_since_event_ += made) > 1;
  if (device.arming != sim::Arming::any) return false;
  return is_empty() ? behaviour_.empty_events && has_unannounced : was_cut_short;
}

int Cq::take(int budget, ibv_wc* completions, sim::Time* time) {
  if (budget <= 0) return budget == 0 ? 0 : -EINVAL;
  const Locked locked(*this);
  if (reader_.context().overrun.load(std::memory_order_relaxed)) [[unlikely]]
    return -EOVERFLOW;
  uint32_t made = saved_.empty() ? 0 : take_saved(budget, completions, time);
  reader_.begin_poll(budget);
  shadow_.poll(reader_, budget - made, [&](const shadow::Completion& completion) {
    fill(completion, behaviour_.error_fields, completions[made++]);
    if (behaviour_.poison_undefined) [[unlikely]]
      poison_undefined(queues_[completion.member].device.qp, completions[made - 1]);
    if (time != nullptr) *time = time_of(completion);
    account_for(completion);
  });
  reader_.end_poll(shadow_.take_freed_room());
  pacer_.note_poll(
      made, made < static_cast<uint32_t>(budget) || (reader_.is_quiet() && !reader_.has_backlog()));
  if (arming_.has_missed_completions()) [[unlikely]] {
    arming_.note_poll(reader_.has_ready_cqes() || shadow_.is_in_mid_cqe());
  }
  return static_cast<int>(made);
}

uint32_t Cq::take_saved(uint32_t budget, ibv_wc* completions, sim::Time* time) {
  uint32_t made = 0;
  for (; made < budget && !saved_.empty(); saved_.pop_front()) {
    completions[made++] = saved_.front().wc;
    if (time != nullptr) *time = saved_.front().time;
  }
  const auto kept = std::min(saved_room_, static_cast<uint32_t>(saved_.size()));
  reader_.end_poll(std::exchange(saved_room_, kept) - kept);
  return made;
}

void Cq::account_for(const shadow::Completion& completion) {
  const AttachedQueue& attached = queues_[completion.member];
  if (attached.is_shared) {
    ++*attached.retired;
  } else {
    attached.retired->store(completion.end.value(), std::memory_order_relaxed);
  }
  if (fabric().is_recording()) [[unlikely]]
    observe(completion, attached);
}

void Cq::observe(const shadow::Completion& completion, const AttachedQueue& attached) {
  if (attached.checks != nullptr) attached.checks->note_completion(completion);
  if (attached.receives != nullptr) attached.receives->note_completion(completion);
  if (attached.share != nullptr) room_.give_back(*attached.share, 1);
  const sim::QpContext* qp = attached.device.qp;
  if (qp == nullptr || !fabric().records(sim::Recording::events)) return;
  const hw::Cqe* cqe = completion.is_send ? nullptr : completion.cqe;
  const auto& posted = completion.is_send ? qp->requester.posted : fabric().at(qp->receives).posted;
  sim::log_event(
      fabric(), process().id(), *qp,
      {.kind = sim::EventKind::completion,
       .code = static_cast<uint8_t>(completion.is_send ? sim::Queue::send : sim::Queue::recv),
       .opcode = cqe != nullptr ? cqe->opcode : completion.opcode,
       .status = static_cast<uint8_t>(completion.status),
       .length = cqe != nullptr ? cqe->length : completion.length,
       .depth = posted - *attached.retired,
       .wr_id = completion.wr_id});
}

sim::Time Cq::time_of(const shadow::Completion& completion) const {
  const bool is_stamped = completion.cqe != nullptr && completion.cqe->timestamp != 0;
  if (is_stamped) return sim::Time(completion.cqe->timestamp);
  return reader_.context().wants_timestamps ? fabric().now() : sim::Time{};
}

int Cq::arm(bool solicited_only) {
  require_own();
  const sim::CallSpan span;
  if (armings_.is_watched()) {
    if (const int error = armings_.pass()) return error;
  }
  if (solicited_only) context().require(&sim::Capabilities::solicited_arming, "solicited_arming");
  if (solicited_only) was_armed_for_solicited_ = true;
  if (watch_) watch_->look();
  const Locked locked(*this);
  const bool is_checked = fabric().records(sim::Recording::checks);
  if (is_checked) reader_.catch_up();
  const bool is_new = reader_.arm(solicited_only ? sim::Arming::solicited : sim::Arming::any);
  arming_.note_arming(is_new, is_checked && !solicited_only &&
                                  (reader_.has_ready_cqes() || shadow_.is_in_mid_cqe()));
  return 0;
}

void Cq::resize(uint32_t capacity) {
  LockedMemory larger(*this, cq_ring_bytes(capacity));
  const CarefulLanding careful(*this);
  reader_.resize(capacity);
  locked_ = std::move(larger);
  shown().cq.cqe = static_cast<int>(capacity);
}

void Cq::moderate(uint16_t count, sim::Duration period) {
  const auto time_period = [weak = weak_from_this(), period,
                            timing = std::make_shared<std::atomic<bool>>()] {
    const auto self = std::static_pointer_cast<Cq>(weak.lock());
    if (!self || self->reader_.context().withheld == 0 || timing->exchange(true)) return;
    self->process().timers().at(self->fabric().now() + period, [weak, timing] {
      *timing = false;
      const auto cq = std::static_pointer_cast<Cq>(weak.lock());
      if (cq && cq->reader_.context().withheld != 0)
        sim::fire(cq->fabric(), cq->process().id(), cq->reader_.context());
    });
  };
  const std::lock_guard lock(mutex_);
  moderator_ = process().add_hook(time_period);
  reader_.context().moderation_count = period != sim::Duration{} ? count : 0;
}

void Cq::attach(AttachedQueue attached) {
  const std::lock_guard lock(mutex_);
  const auto [member, generation] = shadow_.attach(*attached.queue);
  sim::CqBinding& binding = *attached.device.binding;
  binding.cq = reader_.ref();
  binding.member = member;
  binding.generation = generation;
  reader_.attach(member, attached.device);
  if (member >= queues_.size()) queues_.resize(member + 1);
  queues_[member] = std::move(attached);
}

void Cq::purge(uint32_t member) {
  const AttachedQueue& attached = queues_[member];
  reader_.purge(member, [&](const hw::Cqe& cqe) {
    attached.queue->purge(cqe);
    if (!attached.is_shared) return;
    *attached.retired += cqe.completions;
    if (attached.receives != nullptr && cqe.key != hw::kNoSlot)
      attached.receives->note_purge(cqe.key);
  });
  if (attached.share != nullptr) room_.give_back(*attached.share, UINT32_MAX);
}

void Cq::reset(sim::CqBinding& binding) {
  const CarefulLanding careful(*this);
  purge(binding.member);
  const std::lock_guard posting(*queues_[binding.member].posting);
  binding.generation = shadow_.reset(binding.member).generation;
  binding.lost_cqe = false;
  reader_.end_poll(shadow_.take_freed_room());
}

void Cq::detach(const sim::CqBinding& binding) {
  const CarefulLanding careful(*this);
  purge(binding.member);
  shadow_.detach(binding.member);
  reader_.detach(binding.member);
  reader_.end_poll(shadow_.take_freed_room());
  queues_[binding.member] = {};
}

void Cq::terminate(const sim::CqBinding& binding) {
  const CarefulLanding careful(*this);
  reader_.terminate(binding.member);
}

void Cq::save_completions(const sim::CqBinding& binding) {
  const CarefulLanding careful(*this);
  reader_.release_held(binding.member);
  reader_.begin_poll(UINT32_MAX);
  shadow_.poll(reader_, UINT32_MAX, [&](const shadow::Completion& completion) {
    saved_.push_back({.time = time_of(completion)});
    fill(completion, behaviour_.error_fields, saved_.back().wc);
    account_for(completion);
  });
  saved_room_ += shadow_.take_freed_room();
  take_saved(0, nullptr, nullptr);
}

void Cq::land_payloads() {
  const CarefulLanding careful(*this);
  reader_.catch_up();
}

}  // namespace sv::provider
