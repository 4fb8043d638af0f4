#include "provider/verbs/queues/xrc_target.h"

#include "sim/device/recovery.h"
#include "sim/fabric/directory.h"
#include "sim/process/peer_access.h"

namespace sv::provider {
namespace {

// The hook holds itself, and so the QP, until the last handle has been closed.
void keep_while_open(sim::Process& process, std::shared_ptr<sim::ListedQp> qp) {
  struct Keeper {
    std::mutex mutex;
    std::shared_ptr<sim::Process::Hook> hook;
  };
  const auto keeper = std::make_shared<Keeper>();
  const std::lock_guard lock(keeper->mutex);
  keeper->hook = process.add_hook([keeper, qp = std::move(qp)] {
    const std::lock_guard is_set(keeper->mutex);
    if ((*qp)->openers == 0) keeper->hook.reset();
  });
}

[[noreturn]] void refuse_gone() {
  sim::refuse(EINVAL, "the process that made the QP has gone, and the QP with it");
}

}  // namespace

XrcTarget::XrcTarget(Context& context, Use<XrcDomain> domain, void* program_context)
    : Qp(context, sim::Resource::qp, IBV_QPT_XRC_RECV, program_context),
      domain_(std::move(domain)),
      made_(std::make_shared<sim::ListedQp>(shared_process(), context.device(), IBV_QPT_XRC_RECV)),
      number_((*made_)->qpn),
      block_(sim::block_of(fabric(), number_)) {
  shown().qp.qp_num = number_.value();
  own_context_ = &**made_;
  own_context_->xrcd = domain_->identity();
  own_context_->openers = 1;
  own_context_->async_events = events_.target();
  made_->list();
}

XrcTarget::XrcTarget(Context& context, Use<XrcDomain> domain, void* program_context, hw::Qpn number)
    : Qp(context, std::nullopt, IBV_QPT_XRC_RECV, program_context),
      domain_(std::move(domain)),
      number_(number),
      block_(sim::block_of(fabric(), number)) {
  shown().qp.qp_num = number.value();
  bool is_open = false;
  visit([&](sim::QpContext& qp) {
    is_open = qp.openers != 0;
    if (is_open) ++qp.openers;
  });
  if (!is_open)
    sim::refuse(EINVAL, "QP number ", sim::Hex{number.value()},
                " is no XRC_RECV QP of that domain");
}

XrcTarget::~XrcTarget() {
  uint32_t others = 0;
  visit([&](sim::QpContext& qp) { others = --qp.openers; });
  if (made_ && others != 0) keep_while_open(process(), std::move(made_));
  if (own_context_ == nullptr && others == 0) fabric().wake(block_.owner);
}

bool XrcTarget::visit(const std::function<void(sim::QpContext&)>& use) const {
  if (!block_.owner) return false;
  const sim::PeerAccess access(process(), block_.owner);
  sim::QpContext* qp = access ? sim::find_qp(fabric(), block_, number_) : nullptr;
  if (qp == nullptr || qp->type != IBV_QPT_XRC_RECV || qp->xrcd != domain_->identity())
    return false;
  use(*qp);
  return true;
}

void XrcTarget::modify(const ibv_qp_attr& attributes, int mask) {
  sim::QpContext* ended = nullptr;
  const bool is_there = visit([&](sim::QpContext& qp) {
    const sim::QpChange change(fabric(), block_.owner, qp, attributes, mask);
    // Nothing is cleared on the way into RESET, when a responder may still be inside.
    if (change.from() == IBV_QPS_RESET) sim::clear_attributes(fabric(), process().id(), qp);
    change.set_attributes();
    change.set_state();
    if (change.to() == IBV_QPS_ERR || change.to() == IBV_QPS_RESET) ended = &qp;
  });
  if (!is_there) refuse_gone();
  // It may wait, so not in that visit. Our handle keeps the QP for as long as its process lives.
  if (ended != nullptr) sim::flush_xrc_receive(process(), block_.owner, *ended);
}

void XrcTarget::query(ibv_qp_attr& attributes, ibv_qp_init_attr& creation) {
  if (!visit([&](const sim::QpContext& qp) { attributes = sim::attributes_of(qp); })) refuse_gone();
  creation = {.qp_context = shown().qp.qp_context, .qp_type = IBV_QPT_XRC_RECV};
}

}  // namespace sv::provider
