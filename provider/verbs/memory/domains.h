// Protection domains, and the thread and parent domains that go with them.
#pragma once

#include "provider/checks/single_user.h"
#include "provider/verbs/core/context.h"

namespace sv::provider {

// Every object is thread-safe anyway, so only `--check` has a use for it.
class ThreadDomain final : public ObjectOf<ThreadDomain, ibv_td> {
 public:
  static constexpr std::string_view kKind = "thread domain";

  explicit ThreadDomain(Context& context);

  SingleUser sends{"the send queues of a thread domain"};
};

class Pd final : public ObjectOf<Pd, ibv_pd> {
 public:
  static constexpr std::string_view kKind = "PD";

  explicit Pd(Context& context);
  // A parent domain, which protects as its base does.
  Pd(Context& context, Use<Pd> base, Use<ThreadDomain> thread_domain);

  // What keys and queues are compared by.
  uint32_t number() const { return base_ ? base_->number() : handle(); }
  bool is_parent_domain() const { return static_cast<bool>(base_); }
  ThreadDomain* thread_domain() const { return thread_domain_.get(); }
  bool uses(const Object& other) const override {
    return base_.is(other) || thread_domain_.is(other);
  }

 private:
  const Use<Pd> base_;
  const Use<ThreadDomain> thread_domain_;
};

}  // namespace sv::provider
