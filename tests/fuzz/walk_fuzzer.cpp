// Feeds the CQE walk with any CQEs at all, as a peer that scribbles on a CQ would. Whatever they
// say, a WR completes at most once and in order, and a poll keeps to its budget.
#include <fuzzer/FuzzedDataProvider.h>

#include <deque>
#include <set>

#include "require.h"
#include "shadow/completion_queue.h"
#include "shadow/receive_queue.h"
#include "shadow/send_queue.h"
#include "shadow/shared_receive_queue.h"

namespace sv::shadow {
namespace {

constexpr uint32_t kCapacity = 13;
constexpr uint32_t kLongestMessage = 1 << 16;  // in packets

enum Member : uint8_t { sends, receives, first_sharer, second_sharer, kMembers };

class Session {
 public:
  explicit Session(FuzzedDataProvider& input)
      : input_(input),
        next_psn_(input.ConsumeIntegral<uint32_t>()),
        sends_(hw::Qpn(sends), kCapacity, hw::WqeOffset(input.ConsumeIntegral<uint32_t>())),
        receives_(hw::Qpn(receives), kCapacity, hw::WqeOffset(input.ConsumeIntegral<uint32_t>())) {
    const std::array<WorkQueue*, kMembers> queues{&sends_, &receives_, &sharers_[0], &sharers_[1]};
    for (size_t member = 0; member < kMembers; ++member) {
      generations_[member] = cq_.attach(*queues[member]).generation;
    }
  }

  void run() {
    using Step = void (Session::*)();
    while (input_.remaining_bytes() != 0) {
      const Step step = input_.PickValueInArray<Step>({&Session::post_send, &Session::post_receive,
                                                       &Session::post_shared, &Session::write_cqe,
                                                       &Session::poll_some, &Session::reset});
      (this->*step)();
    }
    poll(UINT32_MAX);
    require(cqes_.empty() && cq_.is_idle(), "a poll with budget to spare leaves nothing");
    require(cq_.take_freed_room() == room_taken_, "each CQE gives back the room that it took");
  }

  bool next(hw::Cqe& cqe) {
    if (cqes_.empty()) return false;
    cqe = cqes_.front();
    cqes_.pop_front();
    return true;
  }

 private:
  uint64_t new_wr(Member member) {
    const uint64_t wr_id = ++posted_ * kMembers + member;
    outstanding_[member].insert(wr_id);
    return wr_id;
  }

  void post_send() {
    if (sends_.room() == 0) return;
    const auto packets = input_.PickValueInArray<uint32_t>({0, 1, 2, 5, kLongestMessage});
    sends_.post({new_wr(sends), 0, next_psn_, packets, hw::Opcode::send, input_.ConsumeBool()});
    next_psn_ = next_psn_ + packets;
  }

  void post_receive() {
    if (receives_.room() != 0) receives_.post(new_wr(receives));
  }

  void post_shared() {
    if (shared_.room() != 0) tags_.push_back(shared_.post(new_wr(first_sharer)));
  }

  // Mostly close to a key that is in use, which random numbers would seldom be.
  uint32_t some_key() {
    const auto distance = input_.ConsumeIntegral<uint8_t>();
    switch (input_.ConsumeIntegralInRange(0, 4)) {
      case 0:
        return sends_.entries().oldest().value() + distance - 2;
      case 1:
        return receives_.entries().oldest().value() + distance - 2;
      case 2:
        return next_psn_.value() - distance;
      case 3:
        return tags_[tags_.size() - 1 - distance % tags_.size()];
      default:
        return input_.ConsumeIntegral<uint32_t>();
    }
  }

  void write_cqe() {
    const auto member = input_.ConsumeIntegralInRange<uint32_t>(0, kMembers);
    cqes_.push_back({.member = member,
                     .generation = generations_[member % kMembers] - (input_.ConsumeBool() ? 1 : 0),
                     .key = some_key(),
                     .completions = input_.ConsumeIntegral<uint8_t>(),
                     .kind = hw::CqeKind{input_.ConsumeIntegralInRange<uint8_t>(0, 5)},
                     .status = input_.ConsumeIntegralInRange<uint8_t>(0, 2),
                     .follows_loss = input_.ConsumeBool()});
    room_taken_ += cqes_.back().completions;
  }

  void poll_some() { poll(input_.ConsumeIntegralInRange<uint32_t>(0, 7)); }

  void poll(uint32_t budget) {
    uint32_t seen = 0;
    const uint32_t made = cq_.poll(*this, budget, [&](const Completion& completion) {
      ++seen;
      const uint64_t member = completion.wr_id % kMembers;
      std::set<uint64_t>& outstanding = outstanding_[member];
      require(outstanding.erase(completion.wr_id) == 1, "a WR completes once, and in its turn");
      if (member == first_sharer) return;
      outstanding.erase(outstanding.begin(), outstanding.lower_bound(completion.wr_id));
    });
    require(made == seen && made <= budget, "a poll keeps to its budget");
    require(
        sends_.room() <= kCapacity && receives_.room() <= kCapacity && shared_.room() <= kCapacity,
        "no more is retired than was posted");
  }

  void reset() {
    const auto member = input_.ConsumeIntegralInRange<uint32_t>(0, kMembers - 1);
    generations_[member] = cq_.reset(member).generation;
    if (member < first_sharer) outstanding_[member].clear();
  }

  FuzzedDataProvider& input_;
  hw::Psn next_psn_;
  CompletionQueue cq_;
  SendQueue sends_;
  ReceiveQueue receives_;
  SharedReceiveQueue shared_{kCapacity};
  std::array<SharedReceiver, 2> sharers_{SharedReceiver(shared_), SharedReceiver(shared_)};
  std::array<uint32_t, kMembers> generations_{};
  std::array<std::set<uint64_t>, kMembers> outstanding_;
  std::vector<uint32_t> tags_{hw::kNoSlot};
  std::deque<hw::Cqe> cqes_;
  uint64_t posted_ = 0;
  uint32_t room_taken_ = 0;
};

}  // namespace
}  // namespace sv::shadow

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  sv::shadow::Session(input).run();
  return 0;
}
