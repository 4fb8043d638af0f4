#pragma once

#include "provider/verbs/completion/cq.h"
#include "provider/verbs/queues/xrc_domain.h"
#include "shadow/shared_receive_queue.h"
#include "sim/device/receive_queue.h"

namespace sv::provider {

class Srq final : public ObjectOf<Srq, abi::verbs_srq> {
 public:
  static constexpr std::string_view kKind = "SRQ";

  // An XRC SRQ has a domain and a CQ; another has neither.
  Srq(Context& context, Use<Pd> pd, const ibv_srq_attr& sizes, Use<XrcDomain> domain, Use<Cq> cq);
  ~Srq() override;
  void take_leave() override;
  bool uses(const Object& other) const override {
    return pd_.is(other) || domain_.is(other) || cq_.is(other);
  }

  int post(ibv_recv_wr* list, ibv_recv_wr** bad);
  void modify(ibv_srq_attr& attributes, int mask);
  ibv_srq_attr query() const;

  bool is_xrc() const { return static_cast<bool>(domain_); }
  PostedReceives* checks() const { return checks_.get(); }
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  sim::ReceiveQueue& device() { return device_; }
  shadow::SharedReceiveQueue& shadow() { return shadow_; }

 private:
  void take_number();

  const Use<Pd> pd_;
  const Use<XrcDomain> domain_;
  const Use<Cq> cq_;
  const uint32_t max_sge_;
  LockedMemory locked_;
  CallPoint posts_;
  std::mutex mutex_;
  sim::ReceiveQueue device_;
  shadow::SharedReceiveQueue shadow_;
  shadow::SharedReceiver receiver_{shadow_};  // on an XRC SRQ's own CQ
  EventSource events_;
  std::unique_ptr<PostedReceives> checks_;
};

}  // namespace sv::provider
