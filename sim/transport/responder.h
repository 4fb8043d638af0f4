// The responder: takes one request packet, and gives the response, if there is one.
//
// Each check names the next state, in the order of IBA 9.7.4.1, which Linux's rxe_resp.c also has.
#pragma once

#include <memory>
#include <optional>

#include "sim/config/reason.h"
#include "sim/ib/counters.h"
#include "sim/transport/responder_state.h"
#include "sim/transport/status.h"

namespace sv::sim::transport {

struct ResponderAttributes {
  ib::Service service{};
  uint8_t min_rnr_timer = 0;
  uint8_t max_dest_rd_atomic = 0;
  hw::Qpn peer;
  uint32_t mtu = 0;
  uint32_t access = 0;
  uint32_t qkey = 0;
};

// Why a request cannot be carried out.
struct Obstacle {
  enum class Kind : uint8_t {
    busy,  // nothing was done, and the packet may be offered again
    gone,  // the QP has stopped receiving meanwhile
    nak,
  };

  Kind kind = Kind::nak;
  ib::Syndrome syndrome{};
  std::optional<ibv_wc_status> receive_status;  // if a receive is to fail for it
  DropReason why = DropReason::none;            // if it is no NAK
  Reason reason;
};
using Hitch = std::unique_ptr<Obstacle>;  // null when all is well

Hitch nak(ib::Syndrome syndrome, Reason reason, std::optional<ibv_wc_status> receive_status = {});
Hitch busy(DropReason why = DropReason::peer_stuck);
Hitch gone(DropReason why = DropReason::peer_in_error);

// What a responder needs of its device, while it handles one packet.
class ResponderDevice {
 public:
  // XRC: the memory and the receives that follow are those of this SRQ.
  virtual Hitch select_srq(uint32_t number) = 0;
  // The device may have a reason of its own to refuse a new request.
  virtual Hitch admit() = 0;
  // Whether a READ, an atomic or a whole WRITE is to be accepted now, and left to resume().
  virtual bool defers() = 0;

  // Checks the key. The three that follow are then on that range.
  virtual Hitch open(const ib::Reth& range, uint32_t right) = 0;
  virtual Hitch write(uint32_t offset) = 0;
  virtual Hitch read(PieceList& payload) = 0;
  virtual Hitch apply_atomic(uint64_t& original) = 0;
  // Room for those of the latest atomics, to answer duplicates with.
  virtual std::span<AtomicResult> atomic_results() = 0;
  virtual Hitch invalidate(hw::Key key) = 0;

  // Holds the QP's next receive until it is completed, unless one is held. `room` is its size.
  virtual Hitch take_receive(uint64_t& room) = 0;
  virtual Hitch scatter(uint32_t offset) = 0;
  virtual Hitch complete_receive(uint32_t length) = 0;

  // Moves the QP to ERR, with the failed receive or the event. It may add to the reason.
  virtual Hitch enter_error(Obstacle& cause) = 0;
  // An unreliable QP loses a message, and carries on.
  virtual Hitch lose(const Obstacle& cause) = 0;
  virtual void note_established() = 0;
  virtual void count(Counter counter, uint64_t amount) = 0;
  // False if another responder has taken over the QP's state meanwhile.
  virtual bool owns_state() = 0;

 protected:
  ~ResponderDevice() = default;
};

struct Outcome {
  std::optional<ib::Packet> response;
  DropReason dropped = DropReason::none;
  bool busy = false;
  bool deferred = false;
  std::shared_ptr<const Reason> reason;  // of a NAK
};

// What the sender knew, if it is at hand. It goes into explanations and decides nothing.
struct SenderHints {
  uint32_t mtu = 0;
  uint32_t message_length = 0;
};

class Responder {
 public:
  Responder(ResponderState& state, const ResponderAttributes& attributes,
            const Behaviour& behaviour, ResponderDevice& device, const ib::Packet& request,
            Outcome& outcome, SenderHints hints = {})
      : state_(state),
        qp_(attributes),
        behaviour_(behaviour),
        device_(device),
        request_(request),
        opcode_(info(request.opcode())),
        outcome_(outcome),
        hints_(hints) {}

  // Either fills in the outcome. The second is for a request whose outcome was `deferred`: the
  // requester must get its response before those of the requests that followed it.
  void receive();
  void resume();

 private:
  enum class State : uint8_t {
    check_qkey,
    check_psn,
    duplicate,
    check_sequence,
    check_length,
    select_srq,
    check_operation,
    check_rkey,
    take_receive,
    execute,
    complete,
    advance,
    respond,
    done,
  };
  enum class Pass : uint8_t { first, duplicate, resumed };

  void run(State state);
  State check_qkey();
  State check_psn();
  State duplicate();
  State check_sequence();
  State check_length();
  State select_srq();
  State check_operation();
  State check_rkey();
  State take_receive();
  State execute();
  State complete();
  State advance();
  State respond();

  State unless(Hitch hitch, State next) { return hitch ? fail(*hitch) : next; }
  template <class... Words>
  State invalid(const Words&... words);
  State fail(Obstacle& obstacle);
  State not_ready(Reason reason);
  State too_short(uint64_t room);
  State drop(DropReason why);
  State abandon_message(DropReason why);
  ib::Packet& answer(ib::Operation operation, hw::Psn psn, ib::Syndrome syndrome = {});

  bool is_reliable() const { return ib::is_reliable(qp_.service); }
  bool is_datagram() const { return qp_.service == ib::Service::ud; }
  // Where the payload goes in its message, or in its receive.
  uint32_t offset() const {
    return is_datagram() ? sizeof(ibv_grh) : request_.has(ib::kFirst) ? 0 : state_.received;
  }
  const ib::Reth& reth() const { return request_.has(ib::kFirst) ? request_.reth : state_.reth; }
  uint32_t psns() const {
    return opcode_.transfer == Transfer::read ? hw::packets_for(request_.reth.length, qp_.mtu)
                                              : request_.count;
  }

  ResponderState& state_;
  const ResponderAttributes qp_;
  const Behaviour& behaviour_;
  ResponderDevice& device_;
  const ib::Packet& request_;
  const OpcodeInfo& opcode_;
  Outcome& outcome_;
  const SenderHints hints_;
  Pass pass_ = Pass::first;
  PieceList fetched_;
  uint64_t original_ = 0;
};

}  // namespace sv::sim::transport
