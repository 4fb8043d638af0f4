// Keeps a thread that spins on a CQ out of its peer's way.
#pragma once

#include "sim/process/process.h"

namespace sv::provider {

// All of it is a hint, so updates that threads lose to each other do no harm.
class Pacer {
 public:
  static void note_send() { set(sends_, get(sends_) + 1); }

  // After a poll that took the CQ's lock.
  void note_poll(uint32_t completions, bool has_caught_up);

  bool is_needed(const sim::Process& process) const {
    return get(is_streaming_) || process.spin_limit() != 0;
  }
  // Before a poll looks, so that its answer is fresh.
  void pace(const sim::Process& process, bool is_empty);

 private:
  template <class T>
  static T get(const std::atomic<T>& value) {
    return value.load(std::memory_order_relaxed);
  }
  template <class T>
  static void set(std::atomic<T>& value, std::type_identity_t<T> next) {
    value.store(next, std::memory_order_relaxed);
  }

  alignas(sim::kCacheLine) static inline std::atomic<uint32_t> sends_;  // of the whole process
  std::atomic<uint32_t> sends_seen_ = 0;
  std::atomic<uint32_t> sends_when_empty_ = 0;
  uint32_t unanswered_ = 0;  // completions since the process last posted a send
  std::atomic<bool> is_streaming_ = false;
  std::atomic<uint32_t> empty_polls_ = 0;
};

}  // namespace sv::provider
