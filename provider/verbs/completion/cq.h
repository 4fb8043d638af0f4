// A CQ: the device's CQEs on one side, the shadow walk in the middle, ibv_wc on the other.
#pragma once

#include <list>

#include "provider/abi/objects.h"
#include "provider/checks/cq_room.h"
#include "provider/checks/posted_receives.h"
#include "provider/checks/work_in_flight.h"
#include "provider/verbs/completion/pacer.h"
#include "provider/verbs/core/call_point.h"
#include "provider/verbs/core/locked_memory.h"
#include "provider/verbs/memory/domains.h"
#include "shadow/completion_queue.h"
#include "sim/engine/cq_reader.h"

namespace sv::provider {

// A work queue as its CQ knows it.
struct AttachedQueue {
  shadow::WorkQueue* queue = nullptr;
  sim::CqMember device;
  std::mutex* posting = nullptr;             // the poster's lock, if RESET must keep it out
  std::atomic<uint32_t>* retired = nullptr;  // where its progress is shown
  bool is_shared = false;
  WorkInFlight* checks = nullptr;
  PostedReceives* receives = nullptr;
  CqRoom::Share* share = nullptr;
};

struct StampedWc {
  ibv_wc wc;
  sim::Time time;
};

// Its lock comes before any QP's.
class Cq final : public ObjectOf<Cq, abi::verbs_cq> {
 public:
  static constexpr std::string_view kKind = "CQ";
  static constexpr bool kIsListed = true;

  struct Options {
    uint32_t capacity = 0;
    std::shared_ptr<Channel> channel;
    Use<Pd> parent_domain;
    bool ignores_overrun = false;
    bool wants_timestamps = false;
    bool is_single_threaded = false;
  };
  Cq(Context& context, Options options);
  ~Cq() override;
  void take_leave() override;
  bool uses(const Object& other) const override { return parent_domain_.is(other); }

  // Negative if the CQ is dead or a rule says so. `time` gets that of the last completion.
  int poll(int budget, ibv_wc* completions, sim::Time* time = nullptr) {
    if (process().is_inherited()) [[unlikely]]
      return -EINVAL;
    if (is_unusual_) [[unlikely]]
      return poll_unusually(budget, completions, time);
    return poll_as_usual(budget, completions, time);
  }

  // Gives an errno or 0.
  int arm(bool solicited_only);
  void resize(uint32_t capacity);
  void moderate(uint16_t count, sim::Duration period);

  // For its queues. The first fills in its binding, which names it from then on.
  void attach(AttachedQueue attached);
  void reset(sim::CqBinding& binding);
  void detach(const sim::CqBinding& binding);
  void terminate(const sim::CqBinding& binding);
  // Makes all the completions that there are and keeps them for later polls, so that they outlive
  // their queue or their slots.
  void save_completions(const sim::CqBinding& binding);
  // The bytes that were scattered to CQEs reach their buffers.
  void land_payloads();

  CqRoom& room() { return room_; }
  uint32_t ordinal() const { return reader_.context().ordinal; }
  bool is_checked() const { return watch_ != nullptr; }
  // Null unless it is checked, and was promised to one thread at a time.
  SingleUser* single_user() const { return single_user_.get(); }

  // Of the extended interface: the completion that is being read, by whoever holds the lock.
  struct Batch {
    std::mutex mutex;
    StampedWc current{};
    uint64_t fields = 0;  // its wc_flags
    uint32_t starts = 0;
    // These two are for `--check`.
    std::atomic<pthread_t> reader = 0;
    SingleUser::Stay stay;
  } batch;

 private:
  int poll_as_usual(int budget, ibv_wc* completions, sim::Time* time) {
    const bool is_watched = polls_.is_watched();
    const sim::CallSpan span(is_watched);
    if (is_watched) [[unlikely]] {
      if (const int error = polls_.pass()) return -error;
    }
    if (process().has_work()) [[unlikely]]
      process().drive();
    if (pacer_.is_needed(process())) [[unlikely]]
      pacer_.pace(process(), is_empty());
    return is_empty() ? 0 : take(budget, completions, time);
  }
  // With checks, or with freedoms.
  int poll_unusually(int budget, ibv_wc* completions, sim::Time* time);
  bool owes_late_event(int made, bool was_cut_short);

  bool is_empty() const {
    return reader_.is_quiet() && !has_leftovers_.load(std::memory_order_acquire);
  }
  int take(int budget, ibv_wc* completions, sim::Time* time);
  uint32_t take_saved(uint32_t budget, ibv_wc* completions, sim::Time* time);
  void account_for(const shadow::Completion& completion);
  void observe(const shadow::Completion& completion, const AttachedQueue& attached);
  sim::Time time_of(const shadow::Completion& completion) const;
  void purge(uint32_t member);

  class Locked;
  // Outside a poll the program may have unmapped a buffer that it will never look at.
  class CarefulLanding;

  const Use<Pd> parent_domain_;
  const sim::Behaviour& behaviour_;
  const std::shared_ptr<ProcessWatch> watch_;
  const bool is_unusual_;
  std::unique_ptr<SingleUser> single_user_;
  LockedMemory locked_;
  CallPoint polls_;
  CallPoint armings_;
  std::mutex mutex_;
  sim::CqReader reader_;
  shadow::CompletionQueue shadow_;
  std::vector<AttachedQueue> queues_;  // by member
  std::atomic<bool> has_leftovers_ = false;
  std::atomic<bool> was_armed_for_solicited_ = false;
  std::atomic<uint32_t> fruitful_polls_ = 0;
  std::atomic<uint32_t> events_seen_ = 0;
  std::atomic<uint32_t> polled_since_event_ = 0;
  Pacer pacer_;
  std::list<StampedWc> saved_;
  uint32_t saved_room_ = 0;  // that the saved completions still take in the CQ
  CqRoom room_;
  ArmingWatch arming_;
  EventSource completion_events_;
  EventSource async_events_;
  std::shared_ptr<sim::Process::Hook> moderator_;
};

}  // namespace sv::provider
