// Changing and reading the attributes that a QP's context holds.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

// One ibv_modify_qp. All is checked when it is made, so that a refusal changes nothing.
class QpChange {
 public:
  // Throws sim::Error.
  QpChange(Fabric& fabric, ProcessId owner, QpContext& qp, const ibv_qp_attr& attributes, int mask);

  ibv_qp_state from() const { return from_; }
  ibv_qp_state to() const { return to_; }
  bool wants_drain_event() const {
    return has(IBV_QP_EN_SQD_ASYNC_NOTIFY) && wanted_.en_sqd_async_notify != 0;
  }

  // The first comes before the second. A QP that has failed meanwhile stays in ERR, unless reset.
  void set_attributes() const;
  void set_state() const;

 private:
  bool has(int attribute) const { return (mask_ & attribute) != 0; }
  void check_values();

  Fabric& fabric_;
  const ProcessId owner_;
  QpContext& qp_;
  const ibv_qp_attr& wanted_;
  const ibv_qp_state from_;
  const ibv_qp_state to_;
  const int mask_;
  hw::Path path_{};
};

// For a QP in RESET that no responder is inside.
void clear_attributes(Fabric& fabric, ProcessId self, QpContext& qp);

// All but `cap` and `sq_draining`.
ibv_qp_attr attributes_of(const QpContext& qp);

}  // namespace sv::sim
