// The completer: takes response packets and time-outs, finishes WQEs, and sends the requester back
// to the first unacknowledged PSN when a response shows a gap or does not come (IBA 9.7.6).
#pragma once

#include <optional>

#include "sim/config/reason.h"
#include "sim/ib/counters.h"
#include "sim/transport/send_queue.h"

namespace sv::sim::transport {

// What a requester and its completer need of their device.
class SendDevice {
 public:
  virtual Time now() = 0;
  // Puts what a READ or an atomic has fetched into the WQE's buffers, or says why it cannot.
  virtual std::optional<Reason> scatter(hw::WqeOffset wqe, uint32_t offset, PieceList payload,
                                        uint32_t length) = 0;
  // Each WQE gets one of these two, in posting order, and none after a failure.
  virtual void complete(hw::WqeOffset wqe) = 0;
  virtual void fail(hw::WqeOffset wqe, ibv_wc_status status, Reason reason) = 0;
  // `cause` is the wait that has ended, or nothing after a NAK.
  virtual void note_retry(Waiting cause, uint8_t tries_left) = 0;
  virtual void count(Counter counter, uint64_t amount) = 0;

 protected:
  ~SendDevice() = default;
};

class Completer {
 public:
  Completer(SendQueue& queue, const Behaviour& behaviour, SendDevice& device)
      : queue_(queue), behaviour_(behaviour), device_(device) {}

  // Refills the retry counts and stops the ACK timer, as any progress does.
  void reset() {
    retries_left_ = queue_.attributes.retry_count;
    rnr_retries_left_ = queue_.attributes.rnr_retry;
    recovering_ = false;
    deadline_ = kNever;
  }

  // `why` may explain a NAK, and decides nothing.
  void receive(const ib::Packet& response, const Reason* why = nullptr);
  void note_drop(DropReason why);

  // For when the requester has sent all it can. Gives the time at which time_out() is due.
  Time start_timer(Time now);
  void stop_timer() { deadline_ = kNever; }
  Time deadline() const { return deadline_; }
  void time_out();
  bool ever_gives_up() const { return queue_.attributes.timeout != Duration{} && !is_unlimited(); }

  // For what needs no response: all before `psn`, which is within the oldest WQE or at its end.
  void advance_to(hw::Psn psn);
  void finish_oldest();
  // Errors are reported in order, so one in the next WQE waits for those before it: false then.
  bool fail_next(ibv_wc_status status, Reason reason);
  void fail_oldest(ibv_wc_status status, Reason reason);

 private:
  bool acknowledge_before(hw::Psn psn);
  void on_fetched(const ib::Packet& response);
  void on_nak(const ib::Aeth& aeth, const Reason* why);
  void on_rnr(uint8_t timer, const Reason* why);
  void recover(Counter cause);
  void retry(Waiting cause);
  void rewind();
  bool is_unlimited() const {
    return queue_.attributes.retry_count == RequesterAttributes::kUnlimited &&
           behaviour_.retry_7_is_unlimited;
  }

  SendQueue& queue_;
  const Behaviour& behaviour_;
  SendDevice& device_;
  uint8_t retries_left_ = 0;
  uint8_t rnr_retries_left_ = 0;
  bool recovering_ = false;  // we have gone back, and further signs of the same gap are old news
  Time deadline_ = kNever;
};

}  // namespace sv::sim::transport
