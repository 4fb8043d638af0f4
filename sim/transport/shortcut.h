// The commonest message in a straight line: a SEND small enough to ride in its CQE, when all is
// well. It knows only how to succeed. At anything else it stands aside, and the requester and the
// responder take the message from the start, so every failure is still theirs alone.
#pragma once

#include "sim/device/completions.h"
#include "sim/process/process.h"

namespace sv::sim {

class ReceiveHolder;
class Visit;

class Shortcut {
 public:
  Shortcut(Process& process, const QpContext& sender)
      : process_(process), fabric_(process.fabric()), sender_(sender) {}

  static bool suits(const hw::SendWqe& wqe) {
    return wqe.opcode <= hw::Opcode::send_with_imm && wqe.length - 1 < CqEntry::kPayloadBytes &&
           wqe.sge_count <= 1;
  }

  // False if the message was not delivered. The peer may then hold a receive for it.
  bool carry(const hw::SendWqe& wqe, hw::Psn psn);

 private:
  bool read_payload(const hw::SendWqe& wqe, std::byte* payload) const;
  bool is_expected(const hw::SendWqe& wqe, hw::Psn psn, const QpContext& peer) const;
  uint64_t take_buffer(const Visit& visit, QpContext& peer, ReceiveHolder& holder, uint32_t offset,
                       uint32_t length) const;

  Process& process_;
  Fabric& fabric_;
  const QpContext& sender_;
};

}  // namespace sv::sim
