#include "target.h"

#include <fcntl.h>

#include <utility>

#include "require.h"

namespace sv::stress {
namespace {

using namespace fixture;

constexpr int kCqEntries = 8;
constexpr uint32_t kReceives = 4;
constexpr uint32_t kLap = 80;  // more completions than such a CQ has slots
constexpr uint32_t kSlotBytes = kGrhBytes + kLongestFitting;
constexpr uint32_t kSlots = 2 * kLap;
constexpr uint32_t kOwnBytes = 2;
constexpr uint64_t kOwnSend = UINT32_MAX;

}  // namespace

Target::Target(const Shape& shape, uint32_t sender)
    : shape_(shape),
      sender_(sender),
      inbox_(device_.pd(), size_t{kSlots} * kSlotBytes),
      area_(device_.pd(), kLongestFitting, kAllAccess | IBV_ACCESS_MW_BIND),
      outbox_(device_.pd(), sizeof(uint64_t)) {
  if (shape.opcode == IBV_WR_RDMA_READ) area_.store(0, shape.payload());
  if (shape.is_atomic()) area_.store_word(0, 0);
  ibv_ah_attr route = device_.route();
  way_home_ = own(ibv_create_ah(device_.pd(), &route));
  make_queues();
  if (shape.opcode != IBV_WR_SEND_WITH_INV) return;
  window_ = own(ibv_alloc_mw(device_.pd(), IBV_MW_TYPE_2));
  window_->rkey = ibv_inc_rkey(window_->rkey);
  qp_->post(Wr::bind(kOwnSend, window_.get(), window_->rkey,
                     {area_.mr.get(), area_.address(), area_.size(), IBV_ACCESS_REMOTE_READ}));
  cq_->success();
}

void Target::make_queues() {
  ibv_cq* const cq = cq_.emplace(device_, kCqEntries).get();
  if (shape_.shares_receives) make_srq();
  if (domain_) {
    const QpOptions options{.type = IBV_QPT_XRC_RECV, .xrcd = domain_.get()};
    qp_.emplace(device_, nullptr, nullptr, options);
    neighbour_.emplace(device_, cq, nullptr, QpOptions{.type = shape_.type});
    neighbours_peer_.emplace(device_, nullptr, nullptr, options);
  } else {
    const QpOptions options{.type = shape_.type, .recv_wr = kReceives, .srq = srq_.get()};
    for (auto* qp : {&qp_, &neighbour_, &neighbours_peer_}) qp->emplace(device_, cq, cq, options);
  }
  qp_->connect(sender_);
  connect(*neighbour_, *neighbours_peer_, {.rnr_retry = 2});
  post_receives();
}

void Target::make_srq() {
  ibv_srq_init_attr_ex request{.attr = {.max_wr = kReceives, .max_sge = 1},
                               .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                               .srq_type = IBV_SRQT_BASIC,
                               .pd = device_.pd()};
  if (shape_.type == IBV_QPT_XRC_SEND) {
    ibv_xrcd_init_attr domain{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    domain_ = own(ibv_open_xrcd(device_.context(), &domain));
    request.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    request.srq_type = IBV_SRQT_XRC;
    request.xrcd = domain_.get();
    request.cq = cq_->get();
  }
  srq_ = own(ibv_create_srq_ex(device_.context(), &request));
  if (domain_) must(ibv_get_srq_num(srq_.get(), &srq_number_), "ibv_get_srq_num");
}

Address Target::address() const {
  return {qp_->number(), srq_number_, window_ ? window_->rkey : 0, area_.remote()};
}

// No buffer is used twice, so a write that comes too late stays to be seen.
void Target::post_receives() {
  for (; outstanding_.size() < kReceives; outstanding_.insert(posted_++)) {
    const uint32_t room = kLongestFitting + (shape_.type == IBV_QPT_UD ? kGrhBytes : 0);
    const ibv_sge into = inbox_.sge(size_t{posted_} * kSlotBytes, room);
    srq_ ? receive(srq_.get(), posted_, into) : qp_->receive(posted_, into);
  }
}

void Target::prepare() {
  const ibv_wc first = cq_->success();
  outstanding_.erase(first.wr_id);
  inbox_.accept(first.wr_id * kSlotBytes, kSlotBytes);
  post_receives();
  cq_->arm();
}

bool Target::poll() {
  ibv_wc wc{};
  const int count = ibv_poll_cq(cq_->get(), 1, &wc);
  require(count >= 0, "the CQ has failed");
  if (count == 0) return false;
  if (wc.wr_id != kOwnSend) {
    complete_receive(wc);
  } else {
    require(wc.status == IBV_WC_SUCCESS, "with ", outstanding_.size(),
            " receives outstanding, a SEND failed: ", ibv_wc_status_str(wc.status));
    --sends_due_;
  }
  return true;
}

void Target::complete_receive(const ibv_wc& wc) {
  require(srq_ || wc.wr_id == *outstanding_.begin(), "receive ", wc.wr_id, " is out of order");
  require(outstanding_.erase(wc.wr_id) == 1, "receive ", wc.wr_id, " completed twice");
  const size_t place = wc.wr_id * kSlotBytes;
  // Whatever lies past a message may be from one that was cut off.
  inbox_.accept(place, kSlotBytes);
  if (wc.status != IBV_WC_SUCCESS) {
    return require(wc.status == IBV_WC_WR_FLUSH_ERR ||
                       (wc.status == IBV_WC_LOC_LEN_ERR && shape_.is_refused()),
                   "a receive failed: ", ibv_wc_status_str(wc.status));
  }
  const uint32_t header = shape_.type == IBV_QPT_UD ? kGrhBytes : 0;
  if (wc.byte_len == header + kOwnBytes) {
    require(receives_due_-- != 0, "a neighbour's message came twice");
    return inbox_.expect(place + header, outbox_.bytes(0, kOwnBytes));
  }
  require(wc.byte_len == header + shape_.length, "a message has ", wc.byte_len, " bytes");
  require(!std::exchange(has_message_, true), "the message came twice");
  wc.opcode == IBV_WC_RECV ? inbox_.expect(place + header, shape_.payload())
                           : area_.expect(0, shape_.payload());
}

void Target::send_from_neighbour(uint32_t qpn, ibv_wr_opcode opcode) {
  Wr wr(kOwnSend, opcode, opcode == IBV_WR_SEND ? Sges(outbox_.sge(0, kOwnBytes)) : Sges());
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr = Wr::fetch_add(kOwnSend, outbox_.whole(), area_.remote(), 1);
    ++additions_;
  }
  if (shape_.type == IBV_QPT_UD) wr = wr.to(way_home_.get(), qpn, kQkey);
  neighbour_->post(domain_ ? wr.to_srq(srq_number_) : wr);
  if (opcode == IBV_WR_SEND && (srq_ || qpn == qp_->number())) ++receives_due_;
  ++sends_due_;
  for (const Stopwatch watch; sends_due_ + receives_due_ != 0;) {
    require(poll() || watch.within(kPatienceMs), "with ", outstanding_.size(),
            " receives outstanding, a neighbour's message did not come");
  }
}

// Another sender takes over where the first left off: in the same QP, SRQ or word.
void Target::let_rival_in() {
  if (shape_.is_atomic()) send_from_neighbour(neighbours_peer_->number(), shape_.opcode);
  if (shape_.type != IBV_QPT_UD && !srq_) return;
  send_from_neighbour((shape_.type == IBV_QPT_UD ? qp_ : neighbours_peer_)->number(), IBV_WR_SEND);
}

void Target::drain() {
  while (poll()) {
  }
}

void Target::look() {
  drain();
  awaits_event_ = has_message_;
  let_rival_in();
}

void Target::go_round_cq() {
  const bool can_write = !srq_ && shape_.type != IBV_QPT_UD;
  for (uint32_t left = kLap; left > 0; --left) {
    send_from_neighbour(neighbours_peer_->number(), can_write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND);
    if (srq_) post_receives();
  }
  let_rival_in();
}

void Target::resize() {
  must(ibv_resize_cq(cq_->get(), 2 * kCqEntries), "ibv_resize_cq");
  ibv_srq_attr larger{.max_wr = 4 * kReceives};
  if (srq_) must(ibv_modify_srq(srq_.get(), &larger, IBV_SRQ_MAX_WR), "ibv_modify_srq");
  let_rival_in();
}

void Target::fail() {
  if (std::exchange(has_failed_, true)) return;
  qp_->move_to(IBV_QPS_ERR);
  for (const Stopwatch watch; poll() || (!srq_ && !outstanding_.empty());) {
    require(watch.within(kPatienceMs), outstanding_.size(), " receives were not flushed");
  }
  if (!has_message_) area_.accept(0, area_.size());
}

// The new queues may lie where the old ones did.
void Target::start_afresh() {
  for (auto* qp : {&qp_, &neighbour_, &neighbours_peer_}) qp->reset();
  srq_.reset();
  cq_.reset();
  window_.reset();
  area_.mr.reset();
  area_.accept(0, area_.size());
  inbox_.accept(0, inbox_.size());
  outstanding_.clear();
  make_queues();
}

void Target::expect_message() {
  if (shape_.opcode == IBV_WR_RDMA_WRITE) area_.expect(0, shape_.payload());
  if (shape_.is_atomic()) area_.expect_word(0, additions_ + 1);
  drain();
  require(has_message_ || !shape_.takes_receive(), "the message was lost");
  has_message_ = true;
}

void Target::audit() {
  require(!awaits_event_ || cq_->fires(), "a completion did not wake the armed CQ");
  fail();
  if (srq_ && !domain_) {
    require(device_.raises(IBV_EVENT_QP_LAST_WQE_REACHED, qp_->get()), "LAST_WQE did not come");
  }
  drain();
  while (!outstanding_.empty()) send_from_neighbour(neighbours_peer_->number(), IBV_WR_SEND);
  require(!poll(), "a completion came after the last");
  for (const Verdict& verdict : {inbox_.as_expected(), area_.as_expected()}) {
    require(static_cast<bool>(verdict), verdict);
  }
}

}  // namespace sv::stress
