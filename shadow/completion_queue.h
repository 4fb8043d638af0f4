// Turns hardware CQEs into work completions, and makes the flushes that the device does not.
#pragma once

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <utility>
#include <vector>

#include "shadow/work_queue.h"

namespace sv::shadow {

// Not thread-safe: the provider holds the CQ's lock around every call.
class CompletionQueue {
 public:
  // What the device must put in the CQEs of one queue.
  struct Membership {
    uint32_t member;
    uint32_t generation;
  };

  Membership attach(WorkQueue& queue) {
    if (vacant_.empty()) {
      vacant_.reserve(members_.capacity() + 1);
      vacant_.push_back(static_cast<uint32_t>(members_.size()));
      members_.emplace_back();
    }
    const uint32_t member = vacant_.back();
    vacant_.pop_back();
    members_[member].queue = &queue;
    queue.member = member;
    return {member, members_[member].generation};
  }

  // Drops the queue's WRs with no completions. Its CQEs still on their way will be stale.
  Membership reset(uint32_t member) {
    WorkQueue& queue = *members_[member].queue;
    if (walking_ == &queue) finish_cqe();
    queue.unlink();
    queue.clear();
    return {member, ++members_[member].generation};
  }

  void detach(uint32_t member) {
    reset(member);
    members_[member].queue = nullptr;
    vacant_.push_back(member);
  }

  // Hands at most `budget` completions to `sink`: those of real CQEs first, then flushes with what
  // is left. `source.next(cqe)` gives the device's CQEs in order. Each pass of either loop consumes
  // a CQE, emits a completion or shortens a list, and queues with nothing to say are never visited.
  template <class Source, class Sink>
  uint32_t poll(Source& source, uint32_t budget, Sink&& sink) {
    uint32_t made = 0;
    Completion completion{};
    while (made < budget && (walking_ != nullptr || begin_cqe(source))) {
      const bool yielded = walking_->retire(cqe_, completion);
      if (yielded) {
        completion.member = walking_->member;
        sink(completion);
        ++made;
        give_back(1);
      }
      if (!yielded || !walking_->is_walking()) finish_cqe();
    }
    for (FlushList* list : {&send_flushes_, &receive_flushes_}) {
      while (made < budget && !list->empty()) {
        if (!list->front().flush(completion)) {
          list->pop_front();  // a post in ERR brings another terminal CQE, which puts it back
          continue;
        }
        completion.member = list->front().member;
        sink(completion);
        ++made;
      }
    }
    return made;
  }

  // A poll would find nothing, unless the device has more CQEs.
  bool is_idle() const {
    return walking_ == nullptr && send_flushes_.empty() && receive_flushes_.empty();
  }

  bool is_in_mid_cqe() const { return walking_ != nullptr; }

  // The CQ's room that polls have freed since the last call, in work completions.
  uint32_t take_freed_room() { return std::exchange(freed_room_, 0); }

 private:
  using FlushList = boost::intrusive::list<WorkQueue, boost::intrusive::constant_time_size<false>>;

  struct Member {
    WorkQueue* queue = nullptr;
    uint32_t generation = 1;
  };

  // Reads on until a CQE covers something.
  template <class Source>
  bool begin_cqe(Source& source) {
    while (source.next(cqe_)) {
      WorkQueue* queue = owner_of(cqe_);
      if (queue != nullptr && cqe_.is_terminal()) {
        queue->halt(cqe_);
        if (!queue->is_linked())
          (cqe_.is_send() ? send_flushes_ : receive_flushes_).push_back(*queue);
      } else if (queue != nullptr && queue->match(cqe_)) {
        walking_ = queue;
        return true;
      }
      finish_cqe();
    }
    return false;
  }

  WorkQueue* owner_of(const hw::Cqe& cqe) const {
    if (cqe.member >= members_.size()) return nullptr;
    const Member& member = members_[cqe.member];
    return member.generation == cqe.generation ? member.queue : nullptr;
  }

  void give_back(uint16_t completions) {
    const uint16_t freed = std::min(completions, cqe_.completions);
    cqe_.completions -= freed;
    freed_room_ += freed;
  }

  void finish_cqe() {
    give_back(cqe_.completions);
    walking_ = nullptr;
  }

  std::vector<Member> members_;
  std::vector<uint32_t> vacant_;
  hw::Cqe cqe_{};
  WorkQueue* walking_ = nullptr;  // the queue that cqe_ has more for: the next poll resumes there
  FlushList send_flushes_;
  FlushList receive_flushes_;
  uint32_t freed_room_ = 0;
};

}  // namespace sv::shadow
