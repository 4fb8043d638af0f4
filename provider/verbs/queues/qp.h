// What is behind an ibv_qp: a QueuePair, or a handle to an XRC target, which has no queues.
#pragma once

#include "provider/abi/objects.h"
#include "provider/verbs/core/context.h"
#include "sim/device/qp_attributes.h"

namespace sv::provider {

class ReceiveSide;
class SendSide;

class Qp : public ObjectOf<Qp, abi::verbs_qp> {
 public:
  static constexpr std::string_view kKind = "QP";

  // Null where the QP lacks one.
  SendSide* sends() const { return sends_; }
  ReceiveSide* receives() const { return receives_; }
  bool is_checked() const { return is_checked_; }
  // For rules on calls; null if it is another process's.
  sim::QpContext* own_context() const { return process().is_inherited() ? nullptr : own_context_; }

  virtual void modify(const ibv_qp_attr& attributes, int mask) = 0;
  virtual void query(ibv_qp_attr& attributes, ibv_qp_init_attr& creation) = 0;

 protected:
  Qp(Context& context, std::optional<sim::Resource> counted_as, ibv_qp_type type,
     void* program_context);

  // No more events are delivered, and those that were have been acknowledged.
  void settle_events();

  EventSource events_;
  SendSide* sends_ = nullptr;
  ReceiveSide* receives_ = nullptr;
  sim::QpContext* own_context_ = nullptr;
  bool is_checked_ = false;
};

}  // namespace sv::provider
