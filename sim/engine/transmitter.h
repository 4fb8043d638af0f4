// Joins a QP's requester and completer to its memory, its link and its CQ, and obeys the rules on
// its WRs.
#pragma once

#include "sim/engine/deferrals.h"
#include "sim/engine/local_buffers.h"
#include "sim/engine/send_cqes.h"
#include "sim/net/link.h"
#include "sim/net/pacer.h"
#include "sim/transport/requester.h"

namespace sv::sim {

class Transmitter final : transport::SendDevice {
 public:
  Transmitter(Process& process, QpContext& qp, transport::SendQueue& queue, net::Link& link,
              SendCqes& cqes);

  // Takes in the WQE at SendQueue::posted.
  void post();
  Frame& site_of(hw::WqeOffset offset) { return notes_[queue_.slot(offset)].site; }

  bool is_on_wire() const { return is_on_wire_; }
  void take_from_wire(const ib::Packet& response);

  // Takes a response, a time-out or the next packet. False if nothing more can be done for now.
  bool step();
  // After that: gives the time at which there will be.
  Time begin_waiting();

  // Whether the last WQE posted could be overtaken by one that is yet to come.
  bool awaits_overtaker() const;

  void update_attributes();
  // After SendQueue::halt().
  void halt();

 private:
  struct WqeNotes {
    Firing fault;
    Frame site;      // of the post, when checks are on
    Time posted_at;  // when links have rates or delays
  };

  bool send_next();
  bool holds_back(const hw::SendWqe& work);
  bool obey(Firing& fault);
  bool transmit(const hw::SendWqe& work, transport::SendQueue::Progress& state);
  std::optional<Time> pace(const net::Envelope& envelope);
  bool exchange(const ib::Packet& request, const net::Envelope& envelope, bool can_land);
  net::Execution execution_of(const ib::Packet& message, const net::Envelope& envelope) const;
  void complete_early(const ib::Packet& write, const net::Envelope& envelope);
  bool settle();
  bool resume(Deferrals::Entry& entry);
  net::Envelope envelope_of(hw::WqeOffset offset, hw::Qpn destination) const;
  bool put_up_with(const net::Reply& reply);
  bool pause_for(Waiting what, Duration pause) { return queue_.pause_for(what, now() + pause); }
  bool ends_stream(const net::Reply& reply);
  void take(const net::Reply& reply, bool has_landed = false);
  void note_drop(DropReason why);

  Time now() override { return fabric_.now(); }
  std::optional<Reason> scatter(hw::WqeOffset wqe, uint32_t offset, PieceList payload,
                                uint32_t length) override;
  void complete(hw::WqeOffset wqe) override { cqes_.complete(wqe); }
  void fail(hw::WqeOffset wqe, ibv_wc_status status, Reason reason) override;
  void note_retry(Waiting cause, uint8_t tries_left) override;
  void count(Counter counter, uint64_t amount) override {
    sim::count(fabric_, port_, qp_.requester.traffic, counter, amount);
  }

  Process& process_;
  Fabric& fabric_;
  QpContext& qp_;
  const Behaviour& behaviour_;
  transport::SendQueue& queue_;
  net::Link& link_;
  SendCqes& cqes_;
  transport::Completer completer_;
  transport::Requester requester_;
  Deferrals deferrals_;
  net::Pacer pacer_{fabric_};
  std::vector<WqeNotes> notes_;  // by slot
  std::optional<FaultPoint> wr_point_;
  // Where no other process can change them under us.
  hw::Path path_{};
  PortId port_;
  bool is_on_wire_ = false;  // it is connected, to another machine
  hw::Qpn destination_;      // of the latest request
  bool has_landed_ = false;  // the READ that is being answered went straight to its buffers
  std::optional<Time> busy_since_;
};

}  // namespace sv::sim
