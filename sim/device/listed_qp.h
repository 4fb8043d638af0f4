// A QP's context and number, which peers can find for as long as this lives.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::sim {

class ListedQp {
 public:
  // In RESET, and not yet to be found.
  ListedQp(std::shared_ptr<Process> process, uint32_t device, ibv_qp_type type);
  ListedQp(const ListedQp&) = delete;
  ListedQp& operator=(const ListedQp&) = delete;
  ~ListedQp();

  QpContext& operator*() const { return *context_; }
  QpContext* operator->() const { return &*context_; }

  // Gives it its place in the order of creation.
  void list();
  // No responder is inside afterwards.
  void unlist();

 private:
  const std::shared_ptr<Process> process_;
  const Shared<QpContext> context_;
  const hw::Qpn number_;
};

}  // namespace sv::sim
