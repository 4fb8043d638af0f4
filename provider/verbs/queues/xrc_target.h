#pragma once

#include "provider/verbs/queues/qp.h"
#include "provider/verbs/queues/xrc_domain.h"
#include "sim/device/listed_qp.h"

namespace sv::provider {

// A handle to the receiving half of XRC. The QP lies in the process that made it, and lasts while
// that process lives and anyone has a handle.
class XrcTarget final : public Qp {
 public:
  // The first makes a QP, and the second opens one.
  XrcTarget(Context& context, Use<XrcDomain> domain, void* program_context);
  XrcTarget(Context& context, Use<XrcDomain> domain, void* program_context, hw::Qpn number);
  ~XrcTarget() override;
  void take_leave() override { settle_events(); }
  bool uses(const Object& other) const override { return domain_.is(other); }

  void modify(const ibv_qp_attr& attributes, int mask) override;
  void query(ibv_qp_attr& attributes, ibv_qp_init_attr& creation) override;

 private:
  // False if the QP has gone.
  bool visit(const std::function<void(sim::QpContext&)>& use) const;

  const Use<XrcDomain> domain_;
  std::shared_ptr<sim::ListedQp> made_;
  hw::Qpn number_;
  sim::NumberBlock block_{};
};

}  // namespace sv::provider
