#include "sim/device/listed_qp.h"

#include "sim/device/recovery.h"
#include "sim/log/lives.h"

namespace sv::sim {

ListedQp::ListedQp(std::shared_ptr<Process> process, uint32_t device, ibv_qp_type type)
    : process_(std::move(process)),
      context_(process_->arena(),
               sizeof(QpContext) + QpContext::results_on(process_->fabric().device(device)) *
                                       sizeof(transport::AtomicResult)),
      number_(process_->numbers().take()) {
  context_->kind = Numbered::qp;
  context_->type = type;
  context_->port = {static_cast<uint16_t>(device)};
  context_->qpn = number_;
  context_->mtu = bytes_of(process_->fabric().device(device).mtu);
}

ListedQp::~ListedQp() {
  unlist();
  if (context_->type == IBV_QPT_XRC_RECV) flush_xrc_receive(*process_, process_->id(), *context_);
  process_->numbers().give_back(
      number_, process_->fabric().behaviour(context_->port.device).reuse_qp_numbers);
}

void ListedQp::list() {
  context_->ordinal = ++life(process_->fabric(), process_->record().life).qps_made;
  process_->numbers().point(number_, Ref<Numbered>(context_.ref().offset()));
}

void ListedQp::unlist() {
  const TrafficFold traffic(process_->fabric(), process_->id());
  context_->state = IBV_QPS_RESET;
  process_->numbers().point(number_, {});
  process_->synchronize();
  traffic.fold(*context_);
}

}  // namespace sv::sim
