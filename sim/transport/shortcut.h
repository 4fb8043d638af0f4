// The commonest message in a straight line: a SEND small enough to ride in its CQE, when all is
// well. It knows only how to succeed. At anything else it stands aside, and the requester and the
// responder take the message from the start, so every failure is still theirs alone.
#pragma once

#include "sim/device/completions.h"
#include "sim/process/process.h"

namespace sv::sim {

class ReceiveHolder;
class PeerAccess;

class Shortcut {
 public:
  Shortcut(Process& process, const QpContext& sender)
      : process_(process), fabric_(process.fabric()), sender_(sender) {}

  // The sender's port may have changed.
  void update_attributes();

  static bool suits(const hw::SendWqe& wqe) {
    return wqe.opcode <= hw::Opcode::send_with_imm && wqe.length - 1 < CqEntry::kPayloadBytes &&
           wqe.sge_count <= 1;
  }

  // False if the message was not delivered. The peer may then hold a receive for it.
  bool carry(const hw::SendWqe& wqe, hw::Psn psn);

 private:
  // The entry of the key last used. It stays where it is while its process lives.
  class LastKey {
   public:
    const KeyEntry* find(const Fabric& fabric, ProcessId owner, hw::Key key) {
      if (owner != owner_ || key != key_ || entry_ == nullptr) [[unlikely]] {
        owner_ = owner;
        key_ = key;
        entry_ = entry_of(fabric, fabric.process(owner), key);
      }
      return entry_;
    }

   private:
    ProcessId owner_;
    hw::Key key_;
    const KeyEntry* entry_ = nullptr;
  };

  const void* find_payload(const hw::SendWqe& wqe);
  bool is_expected(const hw::SendWqe& wqe, hw::Psn psn, const QpContext& peer) const;
  uint64_t take_buffer(const PeerAccess& visit, QpContext& peer, ReceiveHolder& holder,
                       uint32_t offset, uint32_t length);

  Process& process_;
  Fabric& fabric_;
  const QpContext& sender_;
  uint16_t lid_ = 0;
  LastKey source_key_;
  LastKey target_key_;
};

}  // namespace sv::sim
