// The requests of one QP that its responder has accepted and not yet carried out, so that later
// ones overtake them; and the responses of those, which must wait their turn.
#pragma once

#include <vector>

#include "sim/net/envelope.h"

namespace sv::sim {

// Requests are added until it is closed. Then each deferred one is resumed, the completer takes all
// the responses in order, and it is cleared.
class Deferrals {
 public:
  struct Entry {
    hw::WqeOffset wqe;
    ib::Packet request;  // its payload and the envelope's landing are to be found again
    net::Envelope envelope;
    net::Reply reply;
    bool has_landed = false;  // a READ's answer went straight to its buffers
  };

  explicit Deferrals(const Behaviour& behaviour) : behaviour_(behaviour) {}

  // For a new message of a reliable QP, sent whole.
  net::Execution execution_of(hw::Opcode opcode) const;
  // Whether that may go before those here are done.
  bool admits(hw::Opcode opcode) const { return !has_writes_ || opcode == hw::Opcode::rdma_write; }
  void add(Entry entry);

  bool is_empty() const { return entries_.empty(); }
  bool is_closed() const { return is_closed_; }
  // False if there is nothing in it.
  bool close() { return is_closed_ = !is_empty(); }

  // Null once all have their responses.
  Entry* next_to_resume();
  // A later request that has been carried out already, if there is one.
  const Entry* overtaker_of(const Entry& entry) const;
  std::vector<Entry> clear();

  // The first to be overtaken waits a little, so that the program can see it.
  bool has_waited = false;
  Time resume_at{};

 private:
  const Behaviour& behaviour_;
  std::vector<Entry> entries_;
  bool has_writes_ = false;
  bool is_closed_ = false;
};

}  // namespace sv::sim
