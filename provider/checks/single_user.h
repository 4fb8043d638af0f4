// Objects that a program has promised to enter with one thread at a time. An adapter's provider
// drops their locks; here they stay locked, and a second thread is a finding.
#pragma once

#include "sim/process/process.h"

namespace sv::provider {

class SingleUser {
 public:
  // One thread's stay. With no object, or with the thread inside already, it does nothing.
  class Stay {
   public:
    Stay() = default;
    Stay(SingleUser* object, sim::Process& process)
        : object_(object != nullptr && object->enter(process) ? object : nullptr) {}
    Stay(Stay&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
    Stay& operator=(Stay other) noexcept {
      std::swap(object_, other.object_);
      return *this;
    }
    ~Stay() {
      if (object_ != nullptr) object_->inside_.store(0, std::memory_order_release);
    }

   private:
    SingleUser* object_ = nullptr;
  };

  // `name` is like "a single-threaded CQ".
  explicit SingleUser(std::string_view name) : name_(name) {}

 private:
  bool enter(sim::Process& process);

  const std::string_view name_;
  std::atomic<pthread_t> inside_ = 0;
  std::atomic<sim::Frame> entered_at_;
};

}  // namespace sv::provider
