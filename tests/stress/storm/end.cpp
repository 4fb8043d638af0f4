#include "end.h"

#include <fcntl.h>

namespace sv::stress {

using namespace fixture;

End::End(const Home& home, const Plan& plan, uint32_t owner, Bytes& area)
    : plan_(plan), owner_(owner) {
  ibv_pd* pd = home.device.pd();
  area_ = own(ibv_reg_mr(pd, area.data(), area.size(), kAllAccess | IBV_ACCESS_MW_BIND));
  noise_ = own(ibv_reg_mr(pd, const_cast<uint8_t*>(noise_pool().data()), noise_pool().size(),
                          IBV_ACCESS_REMOTE_READ));
  const bool is_xrc = plan.type == IBV_QPT_XRC_SEND;
  // One more than the plan keeps in flight, for the WR that marks the end of a drain.
  qp_.emplace(home.device, home.cq, is_xrc ? nullptr : home.cq,
              QpOptions{.type = plan.type,
                        .send_wr = plan.send_depth + 1,
                        .recv_wr = plan.receive_depth,
                        .sges = 2,
                        .srq = plan.shares_receives ? home.srq : nullptr});
  if (is_xrc) {
    make_xrc_target(home, owner);
  } else if (!plan.shares_receives) {
    receives_.emplace(pd, plan.receive_depth, [this](uint32_t slot, const Sges& into) {
      qp_->receive(Tag{slot, true, owner_}.id(), into);
    });
  }
  if (plan.type == IBV_QPT_RC) {
    for (Handle<ibv_mw>& window : windows_) window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
  }
  ibv_ah_attr route = owner % 2 == 0 ? home.device.route() : home.device.global_route();
  if (plan.type == IBV_QPT_UD) address_ = own(ibv_create_ah(pd, &route));
}

void End::make_xrc_target(const Home& home, uint32_t owner) {
  ibv_xrcd_init_attr domain{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  domain_ = own(ibv_open_xrcd(home.device.context(), &domain));
  ibv_srq_init_attr_ex queue{.attr = {.max_wr = plan_.receive_depth, .max_sge = 2},
                             .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                          IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                             .srq_type = IBV_SRQT_XRC,
                             .pd = home.device.pd(),
                             .xrcd = domain_.get(),
                             .cq = home.cq};
  xrc_srq_ = own(ibv_create_srq_ex(home.device.context(), &queue));
  xrc_target_.emplace(home.device, nullptr, nullptr,
                      QpOptions{.type = IBV_QPT_XRC_RECV, .xrcd = domain_.get()});
  receives_.emplace(queue.pd, plan_.receive_depth, [this, owner](uint32_t slot, const Sges& into) {
    receive(xrc_srq_.get(), Tag{slot, true, owner}.id(), into);
  });
}

Card End::card() const {
  Card card{.sending_qpn = qp_->number(),
            .receiving_qpn = (xrc_target_ ? xrc_target_ : qp_)->number(),
            .area_key = area_->rkey,
            .noise_key = noise_->rkey,
            .window_key = windows_[0] ? ibv_inc_rkey(windows_[0]->rkey) : 0,
            .area = reinterpret_cast<uint64_t>(area_->addr)};
  if (xrc_srq_) must(ibv_get_srq_num(xrc_srq_.get(), &card.srq_number), "ibv_get_srq_num");
  return card;
}

void End::connect(const Card& peer) {
  peer_ = peer;
  qp_->connect(peer.receiving_qpn, plan_.path);
  if (xrc_target_) xrc_target_->connect(peer.sending_qpn, plan_.path);
  if (receives_) receives_->post_all();
}

void End::enter_error() {
  qp_->move_to(IBV_QPS_ERR);
  if (xrc_target_) xrc_target_->move_to(IBV_QPS_ERR);
}

Wr End::request(const std::vector<Work>& work, uint32_t index) {
  const Tag tag{index, false, owner_};
  const Work empty{address_ ? IBV_WR_SEND : IBV_WR_RDMA_WRITE};
  const Work& next = index < work.size() ? work[index] : empty;
  const bool is_local = next.opcode == IBV_WR_BIND_MW || next.opcode == IBV_WR_LOCAL_INV;
  Wr wr = is_local ? toggle_window(next, tag) : transfer(next, tag.id());
  wr = wr.unsignaled().with_flags(next.flags);
  if (next.opcode == IBV_WR_SEND_WITH_INV) return wr.with_invalidate(peer_.window_key);
  if (!is_local) wr.get()->imm_data = index;
  if (address_) return wr.to(address_.get(), peer_.receiving_qpn, kQkey);
  return xrc_srq_ ? wr.to_srq(peer_.srq_number) : wr;
}

Wr End::transfer(const Work& work, uint64_t id) const {
  const auto pool = reinterpret_cast<uint64_t>(noise_->addr) + work.source;
  const uint64_t local =
      work.fetches() ? reinterpret_cast<uint64_t>(area_->addr) + work.place : pool;
  const uint32_t key = (work.fetches() ? area_ : noise_)->lkey;
  Sges sges;
  if (work.first_sge != 0) sges.list.push_back({local, work.first_sge, key});
  if (work.first_sge != work.length) {
    sges.list.push_back({local + work.first_sge, work.length - work.first_sge, key});
  }
  const Remote word{peer_.area, peer_.area_key};
  switch (work.opcode) {
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return Wr::fetch_add(id, sges, word, work.operand);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return Wr::compare_swap(id, sges, word, work.found, work.operand);
    case IBV_WR_RDMA_READ:
      return Wr::read(id, sges, {pool, peer_.noise_key});
    default:
      // The WRITE that is to be refused has no place, and aims at memory that is only for reading.
      if (work.place == 0) return {id, work.opcode, sges, {pool, peer_.noise_key}};
      return {id, work.opcode, sges, {peer_.area + work.place, peer_.area_key}};
  }
}

Wr End::toggle_window(const Work& work, Tag tag) {
  ibv_mw* window = windows_[tag.index == 0 ? 0 : 1].get();
  if (work.opcode == IBV_WR_LOCAL_INV) return Wr::local_invalidate(tag.id(), window->rkey);
  window->rkey = ibv_inc_rkey(window->rkey);
  return Wr::bind(tag.id(), window, window->rkey,
                  {area_.get(), reinterpret_cast<uint64_t>(area_->addr), area_->length,
                   IBV_ACCESS_REMOTE_READ});
}

}  // namespace sv::stress
