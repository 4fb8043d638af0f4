#include "provider/checks/peers.h"

#include "provider/checks/finding.h"
#include "sim/fabric/directory.h"
#include "sim/os/text.h"
#include "sim/process/peer_access.h"

namespace sv::provider {
namespace {

using sim::concat;
using sim::Hex;

struct End {
  const sim::QpContext& qp;
  std::string name;
};

struct Disagreement {
  sim::Check check;
  std::string text;
};

void compare(const End& sender, const End& receiver, std::vector<Disagreement>& found) {
  const sim::QpContext& from = sender.qp;
  const sim::QpContext& to = receiver.qp;
  if (from.current_state() != IBV_QPS_RTS || from.type == IBV_QPT_XRC_RECV ||
      to.type == IBV_QPT_XRC_SEND)
    return;
  if (from.first_send_psn != to.first_receive_psn) {
    found.push_back(
        {sim::Check::psn_mismatch,
         concat(sender.name, " has sq_psn ", Hex{from.first_send_psn.value()}, ", and its peer, ",
                receiver.name, ", has rq_psn ", Hex{to.first_receive_psn.value()})});
  }
  if (from.is_reliable() && from.max_rd_atomic > to.max_dest_rd_atomic) {
    found.push_back(
        {sim::Check::read_depth_mismatch,
         concat(sender.name, " has max_rd_atomic ", from.max_rd_atomic, ", and its peer, ",
                receiver.name, ", has max_dest_rd_atomic ", to.max_dest_rd_atomic.load())});
  }
}

std::vector<Disagreement> find_disagreements(sim::Process& process, const sim::QpContext& qp,
                                             Moment moment) {
  const sim::Fabric& fabric = process.fabric();
  const sim::NumberBlock block = sim::block_of(fabric, qp.peer);
  if (!block.owner) return {};
  const sim::PeerAccess access(process, block.owner);
  const sim::QpContext* peer = access ? sim::find_qp(fabric, block, qp.peer) : nullptr;
  if (peer == nullptr || !peer->can_receive() || peer->peer != qp.qpn) return {};
  if (moment == Moment::connecting &&
      (peer->responder.state.established || peer->requester.posted != 0))
    return {};
  const End ours{qp, concat("QP ", qp.ordinal)};
  const End theirs{*peer,
                   concat("QP ", peer->ordinal, " of ", fabric.process(block.owner).name.view())};
  std::vector<Disagreement> found;
  if (qp.mtu != peer->mtu) {
    found.push_back({sim::Check::mtu_mismatch,
                     concat(ours.name, " has a path_mtu of ", qp.mtu, " bytes, and its peer, ",
                            theirs.name, ", of ", peer->mtu)});
  }
  compare(ours, theirs, found);
  if (moment == Moment::connecting) compare(theirs, ours, found);
  return found;
}

}  // namespace

void compare_with_peer(sim::Process& process, const sim::QpContext& qp, Moment moment) {
  if (qp.type == IBV_QPT_UD || !qp.can_receive()) return;
  for (const auto& [check, text] : find_disagreements(process, qp, moment))
    report_here(process, check, qp.ordinal, text);
}

}  // namespace sv::provider
