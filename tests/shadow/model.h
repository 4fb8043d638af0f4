// A device and a program around the shadow queues, with a model of what the program must see. The
// model knows nothing of polls: it notes each completion as due when the device writes its CQE.
#pragma once

#include <memory>
#include <ostream>

#include "cqe_source.h"
#include "shadow/completion_queue.h"
#include "shadow/receive_queue.h"
#include "shadow/send_queue.h"
#include "shadow/shared_receive_queue.h"

namespace sv::shadow {

struct Seen {
  uint64_t wr_id;
  ibv_wc_status status;

  bool operator==(const Seen&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Seen& seen) {
    return out << "WR " << seen.wr_id << " status " << seen.status;
  }
};

// Four QPs on one CQ: the even ones are RC and the odd ones UD, and the last two share an SRQ.
// Offsets and PSNs start `lead` short of wrapping. A step that cannot apply does nothing.
class Model {
 public:
  static constexpr uint32_t kQps = 4;

  explicit Model(uint32_t lead);

  void post_send(uint32_t qp, uint32_t packets, bool signaled);
  void post_receive(uint32_t qp);
  void finish_sends(uint32_t qp, uint32_t count, bool acknowledge_unsignaled);
  void fail_send(uint32_t qp, uint32_t packet);
  void receive(uint32_t qp, uint32_t choice, bool fails);
  void enter_error(uint32_t qp);
  void leave_send_error(uint32_t qp);
  void reset(uint32_t qp, bool destroy);
  void repeat_cqe(uint32_t age);

  // These compare with the model, and fail the property.
  std::vector<Seen> poll(uint32_t budget);
  void check_nothing_is_left();

 private:
  static constexpr uint32_t kCapacity = 6;

  struct Posted {
    uint64_t wr_id;
    uint32_t key;  // its offset, or its tag in the SRQ
    hw::Psn first_psn;
    uint32_t packets;
    bool signaled;
  };

  struct Queue {
    CompletionQueue::Membership membership{};
    std::deque<Posted> uncovered;  // by any CQE
    std::deque<Seen> due;
    uint32_t next_offset = 0;
  };

  struct Qp {
    std::unique_ptr<SendQueue> sq;
    std::unique_ptr<ReceiveQueue> rq;
    std::unique_ptr<SharedReceiver> sharer;
    Queue sends;
    Queue receives;
    hw::Psn next_psn;
    uint32_t executed = 0;  // of the uncovered sends
    ibv_qp_state state = IBV_QPS_RTS;
  };

  void create(uint32_t qp);
  void write(uint32_t qp, hw::CqeKind kind, uint32_t key, size_t completions = 0,
             ibv_wc_status status = IBV_WC_SUCCESS);
  void cover(uint32_t qp, uint32_t count, ibv_wc_status last_status, uint32_t packet);
  void halt(uint32_t qp, hw::CqeKind terminal);
  void check_room(const Qp& qp) const;

  const uint32_t lead_;
  CompletionQueue cq_;
  CqeSource device_;
  SharedReceiveQueue srq_{kCapacity};
  std::deque<Posted> shared_receives_;
  std::array<Qp, kQps> qps_;
  std::vector<hw::Cqe> history_;
  uint64_t last_wr_id_ = 0;
  uint32_t room_taken_ = 0;
};

}  // namespace sv::shadow
