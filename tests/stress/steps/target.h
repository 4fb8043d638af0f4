// The side that receives a stepped sender's message. It accounts for every receive and every byte,
// and throws at a fault.
#pragma once

#include <optional>
#include <set>

#include "fixture/qp.h"
#include "shape.h"

namespace sv::stress {

class Target {
 public:
  Target(const Shape& shape, uint32_t sender);

  Address address() const;
  // Takes the sender's first message, and arms the CQ.
  void prepare();

  // What its program may do once the sender is stopped or dead.
  void look();
  void go_round_cq();
  void resize();
  void fail();
  void start_afresh();

  // The sender says that it has succeeded.
  void expect_message();

  // Fails the QP and uses up the SRQ: each receive completes once, and nothing else was written.
  void audit();

  bool has_message() const { return has_message_; }

 private:
  void make_queues();
  void make_srq();
  void post_receives();
  bool poll();
  void complete_receive(const ibv_wc& wc);
  void send_from_neighbour(uint32_t qpn, ibv_wr_opcode opcode);
  void let_rival_in();
  void drain();

  const Shape shape_;
  const uint32_t sender_;
  fixture::Device device_;
  fixture::Buffer inbox_;
  fixture::Buffer area_;
  fixture::Buffer outbox_;
  fixture::Handle<ibv_ah> way_home_;
  fixture::Handle<ibv_mw> window_;
  std::optional<fixture::Cq> cq_;
  fixture::Handle<ibv_xrcd> domain_;
  fixture::Handle<ibv_srq> srq_;
  std::optional<fixture::Qp> qp_;
  // These two use the same CQ and SRQ. The first sends to the second.
  std::optional<fixture::Qp> neighbour_;
  std::optional<fixture::Qp> neighbours_peer_;

  uint32_t srq_number_ = 0;
  uint32_t posted_ = 0;
  uint32_t additions_ = 0;  // by the neighbour, to the area's first word
  std::set<uint32_t> outstanding_;
  uint32_t sends_due_ = 0;
  uint32_t receives_due_ = 0;
  bool has_message_ = false;
  bool awaits_event_ = false;
  bool has_failed_ = false;
};

}  // namespace sv::stress
