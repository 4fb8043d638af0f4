// The requester: takes WQEs from the send ring, sends them, and completes them as the responses
// come, going back to the first unacknowledged PSN when one does not.
#pragma once

#include <mutex>

#include "sim/config/opcodes.h"
#include "sim/transport/link.h"
#include "sim/transport/shortcut.h"

namespace sv::sim {

// The PSNs that a WQE takes. A datagram is one packet, even if it is too long for one.
inline uint32_t packets_of(const hw::SendWqe& wqe, uint8_t qp_type, uint32_t mtu) {
  const Transfer transfer = info(wqe.opcode).transfer;
  if (transfer == Transfer::local) return 0;
  return qp_type == IBV_QPT_UD || transfer == Transfer::atomic ? 1
                                                               : hw::packets_for(wqe.length, mtu);
}

// The owner holds mutex() around every call, and keeps the object by a shared pointer.
class Requester final : public Doorbell, public std::enable_shared_from_this<Requester> {
 public:
  Requester(Process& process, QpContext& qp, uint32_t capacity, uint32_t wqe_bytes);

  std::mutex& mutex() { return mutex_; }

  // The poster writes WQEs from end() on, and the doorbell hands them over.
  hw::WqeOffset end() const { return posted_; }
  hw::SendWqe& wqe(hw::WqeOffset offset) const {
    return *reinterpret_cast<hw::SendWqe*>(ring_.get() +
                                           size_t{offset.value() & mask_} * wqe_bytes_);
  }
  // The PSN that the next WQE starts at, and the MTU that it is cut by.
  hw::Psn end_psn() const { return posted_psn_; }
  uint32_t mtu() const { return connection_.mtu; }
  void ring(uint32_t count);
  void ring_late() override;

  // Changes of state. start() takes the attributes from the QP's context.
  void start();
  void update_attributes();
  void drain(bool with_event);
  bool is_draining() const { return draining_; }
  void resume();
  // Gives up all posted work, and gives the offset after it.
  hw::WqeOffset halt();

  // Writes a CQE for unsignaled WRs that have finished.
  void cover_finished();
  hw::WqeOffset oldest_unfinished() const { return oldest_; }
  // Does all that can be done now.
  void run();

  // For checks: where a WQE was posted.
  Frame& site_of(hw::WqeOffset offset) { return progress(offset).site; }

 private:
  static constexpr uint8_t kUnlimited = 7;  // as a retry count

  struct Progress {
    hw::Psn first_psn;
    uint32_t packets = 0;  // 0 for a local WR
    bool started = false;
    bool packetized = false;  // it stays so, since a responder may hold a part of it
    Firing fault;
    Frame site;  // of the post, when checks are on

    hw::Psn end_psn() const { return first_psn + packets; }
  };

  // The attributes, where no other process can change them under us.
  struct Connection {
    hw::Path path{};
    hw::Qpn peer;
    PortId port;
    uint32_t pd = 0;
    uint32_t mtu = 256;
    uint8_t type = 0;
    uint8_t max_rd_atomic = 0;
    uint8_t retry_count = 0;
    uint8_t rnr_retry = 0;
    bool is_reliable = false;
    bool cumulative_cqes = false;
    Duration timeout{};  // 0: for ever
  };

  Progress& progress(hw::WqeOffset offset) { return progress_[offset.value() & mask_]; }

  void admit(hw::WqeOffset offset);
  void announce_flushes();
  FaultPoint& wr_point();
  bool puts_off();
  void set_timer();

  // requester_shortcut.cpp
  uint32_t take_shortcut(uint32_t count);
  uint32_t take_batch(uint32_t count);
  void finish_carried();
  bool is_observed(const hw::SendWqe& wqe);

  // requester_send.cpp
  bool transmit_next();
  bool may_start(const hw::SendWqe& wqe, Progress& state);
  bool obey_fault(Progress& state);
  bool execute_local(const hw::SendWqe& wqe);
  bool transmit(const hw::SendWqe& wqe, Progress& state);
  Request make_request(const hw::SendWqe& wqe, const Progress& state) const;
  bool cut_packet(Request& request, const Progress& state, Pieces& pieces);
  bool put_up_with(const Response& response);
  void note_sent(const Request& request, Progress& state);
  std::optional<Reason> find_buffers(const hw::SendWqe& wqe, Pieces& pieces, bool& careful) const;
  bool wait_for(Waiting what);
  bool pause_for(Waiting what, Duration pause);

  // completer.cpp
  void on_response(const Response& response);
  void on_fetched(const Response& response);
  void on_nak(const Response& response);
  void on_rnr(const Response& response);
  void on_timeout();
  bool acknowledge_before(hw::Psn psn);
  void advance_to(hw::Psn psn);
  void recover(Counter cause);
  bool use_retry(Waiting cause);
  void rewind();
  void finish_oldest();
  bool fail_when_oldest(ibv_wc_status status, const Reason& reason);
  void fail_oldest(ibv_wc_status status, const Reason& reason);
  void write_pending_cqe();
  void write_cqe(hw::WqeOffset offset, hw::CqeKind kind, ibv_wc_status status,
                 uint32_t completions);
  void note_silence(DropReason why);

  void count(Counter counter) const { sim::count(fabric_, connection_.port, counter); }
  const Behaviour& behaviour() const { return fabric_.behaviour(connection_.port.device); }

  Process& process_;
  Fabric& fabric_;
  QpContext& qp_;
  std::mutex mutex_;
  const uint32_t mask_;
  const uint32_t wqe_bytes_;
  const std::unique_ptr<std::byte[]> ring_;
  std::vector<Progress> progress_;
  Link link_;
  Shortcut shortcut_;
  std::vector<Link::Reach> shortcut_reaches_;  // by opcode and signaled bit
  std::optional<FaultPoint> wr_point_;
  Connection connection_;
  const uint32_t longest_;  // the device's max_msg_sz
  const bool is_ever_lazy_;
  bool running_ = false;

  // covered <= oldest <= next <= released <= posted
  hw::WqeOffset covered_;   // by a CQE
  hw::WqeOffset oldest_;    // unfinished
  hw::WqeOffset next_;      // to be sent, or sent again
  hw::WqeOffset released_;  // by the schedule
  hw::WqeOffset posted_;
  // acknowledged <= next <= sent <= posted; each is the first PSN that is not yet so
  hw::Psn acknowledged_psn_;
  hw::Psn next_psn_;
  hw::Psn sent_psn_;
  hw::Psn posted_psn_;

  uint32_t fetches_in_flight_ = 0;
  uint32_t pending_completions_ = 0;  // that one cumulative CQE is to stand for
  hw::WqeOffset last_pending_;
  uint64_t uncovered_psns_ = 0;

  uint8_t retries_left_ = 0;
  uint8_t rnr_retries_left_ = 0;
  bool recovering_ = false;  // we have gone back, and further signs of the same gap are old news
  bool draining_ = false;
  bool drain_event_ = false;
  bool doorbell_put_off_ = false;
  uint64_t doorbells_ = 0;
  DropReason silence_ = DropReason::none;
  Waiting waiting_ = Waiting::nothing;
  Time paused_until_{};  // 0 when not paused
  Time ack_deadline_ = kNever;
  Time timer_ = kNever;
  std::optional<Time> busy_since_;
};

}  // namespace sv::sim
