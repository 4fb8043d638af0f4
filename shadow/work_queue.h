// What a CQ needs of the queues that complete on it.
#pragma once

#include <boost/intrusive/list_hook.hpp>

#include "hardware/formats.h"

namespace sv::shadow {

struct Completion {
  uint64_t wr_id;
  ibv_wc_status status;
  hw::Opcode opcode;  // of a send WR
  uint32_t length;    // likewise
  hw::Qpn qpn;
  bool is_send;
  const hw::Cqe* cqe;  // null for a flush; valid until the next completion is made
  hw::WqeOffset end;   // the offset after its WR; unused with an SRQ
  uint32_t member;     // the CQ's number for its queue
};

// Unlinks itself, so a queue that goes leaves no node on a flush list.
using FlushHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// Everything here is called by the CQ's poller.
class WorkQueue : public FlushHook {
 public:
  virtual ~WorkQueue() = default;

  // Finds what the CQE covers, and retires nothing yet. False if it is stale.
  virtual bool match(const hw::Cqe& cqe) = 0;
  // Retires up to the next completion that the matched CQE yields. False if there is none.
  virtual bool retire(const hw::Cqe& cqe, Completion& completion) = 0;
  virtual bool is_walking() const = 0;

  // The device has stopped, and will not complete the work that its terminal CQE names.
  virtual void halt(const hw::Cqe& terminal) = 0;
  // False when nothing is left to flush.
  virtual bool flush(Completion& completion) = 0;

  // RESET and destroy: a CQE that will never be polled, and then all that is outstanding.
  virtual void purge(const hw::Cqe& /*cqe*/) {}
  virtual void clear() = 0;

  uint32_t member = 0;  // set by the CQ
};

}  // namespace sv::shadow
