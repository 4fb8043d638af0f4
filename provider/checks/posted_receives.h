// The checks on the receives of a QP or an SRQ, from their post until the poll of their completion.
#pragma once

#include <boost/container/small_vector.hpp>
#include <set>

#include "provider/checks/buffer.h"
#include "provider/checks/process_watch.h"
#include "shadow/work_queue.h"
#include "sim/fabric/contexts.h"

namespace sv::provider {

class PostedReceives final : public QueueWatch {
 public:
  // `qp` is the QP whose own queue it is, or null for an SRQ.
  PostedReceives(std::shared_ptr<ProcessWatch> watch, const sim::ReceiveQueueContext& queue,
                 const sim::QpContext* qp);
  ~PostedReceives() override;

  // The QPs that take from it.
  void attach(const sim::QpContext& qp);
  void detach(const sim::QpContext& qp);

  // Before the device has it. `key` is what its CQE will have.
  void note_post(const ibv_recv_wr& wr, uint32_t key);
  void note_completion(const shadow::Completion& completion);
  // It will have no completion.
  void note_purge(uint32_t key);
  // A QP's own: it has been moved to ERR, and then to RESET.
  void note_error();
  void reset();

  void check_not_using(const Departure& departure) override;
  bool look() override;

 private:
  struct Piece {
    ibv_sge sge;
    sim::Range range;  // empty unless it is ordinary memory
  };
  struct Watch {
    Snapshot snapshot;  // of the first piece
    uint32_t looks_left;
    std::optional<Change> change;
  };
  struct Receive {
    bool is_posted = false;
    uint32_t order = 0;  // in which the device takes them
    uint64_t wr_id = 0;
    sim::Frame site;
    boost::container::small_vector<Piece, 1> pieces;
    std::unique_ptr<Watch> watch;
  };
  // The most that were posted at any time since then.
  struct Level {
    uint32_t receives;
    sim::Frame site;
  };

  uint32_t ordinal() const { return qp_ != nullptr ? qp_->ordinal : 0; }
  std::string name() const;
  uint32_t slot_of(uint32_t key) const;
  bool is_waiting(const Receive& receive) const;
  void take_pieces(Receive& receive, const ibv_recv_wr& wr);
  // True if a buffer of it was shared.
  bool release(Receive& receive);
  void note_level();

  const sim::ReceiveQueueContext& queue_;
  const sim::QpContext* const qp_;
  const uint32_t slot_mask_;
  std::mutex mutex_;
  std::vector<Receive> receives_;  // by slot
  std::vector<uint32_t> watched_;  // slots
  std::set<const sim::QpContext*> takers_;
  uint32_t outstanding_ = 0;
  sim::Frame last_post_;       // since the last completion
  std::vector<Level> levels_;  // each lower than the one before
  bool takes_writes_ = false;  // with an immediate, which leave the receive's buffer alone
  bool wants_look_ = false;
  bool has_noted_sharing_ = false;
};

}  // namespace sv::provider
