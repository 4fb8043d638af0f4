// The shadow send queue: what the provider must remember of each WR, since no CQE carries it.
#pragma once

#include <functional>
#include <optional>

#include "shadow/ring.h"
#include "shadow/work_queue.h"

namespace sv::shadow {

struct SendEntry {
  uint64_t wr_id;
  uint32_t length;
  hw::Psn first_psn;
  uint32_t packets;  // 0 for a local WR, which takes no PSN
  hw::Opcode opcode;
  bool signaled;

  hw::Psn last_psn() const { return (first_psn + packets).previous(); }
};

class SendQueue final : public WorkQueue {
 public:
  SendQueue(hw::Qpn qpn, uint32_t capacity, hw::WqeOffset first = {})
      : qpn_(qpn), ring_(capacity, first), walk_end_(first) {}

  // A slot is free only once a CQE that covers it has been polled.
  uint32_t room() const { return ring_.room(); }
  void post(const SendEntry& entry) { ring_.push(entry); }
  const Ring<SendEntry>& entries() const { return ring_; }

  // Told of each unsignaled WR that is retired in silence.
  std::function<void(const SendEntry&)> on_walked_past;

  bool match(const hw::Cqe& cqe) override {
    const auto end =
        cqe.kind == hw::CqeKind::send_by_psn ? search_by_psn(cqe) : search_by_offset(cqe);
    if (end) walk_end_ = *end;
    return end.has_value();
  }

  bool retire(const hw::Cqe& cqe, Completion& completion) override {
    // After SQE the queue runs again, and what was to be flushed is older than this CQE's WRs.
    if (flush(completion)) return true;
    while (is_walking()) {
      const SendEntry entry = ring_.pop();
      const bool is_last = !is_walking();
      const bool failed = is_last && cqe.failed();
      if (failed || (entry.signaled && (is_last || !cqe.follows_loss))) {
        completion =
            complete(entry, failed ? static_cast<ibv_wc_status>(cqe.status) : IBV_WC_SUCCESS);
        completion.cqe = &cqe;
        return true;
      }
      if (on_walked_past) on_walked_past(entry);
    }
    return false;
  }

  bool is_walking() const override { return ring_.oldest() != walk_end_; }

  void halt(const hw::Cqe& terminal) override { ring_.flush_until(hw::WqeOffset(terminal.key)); }

  // Unsignaled WRs are flushed too, even those that ran: no CQE has said that they did.
  bool flush(Completion& completion) override {
    if (ring_.flush_pending() == 0) return false;
    completion = complete(ring_.pop_flushed(), IBV_WC_WR_FLUSH_ERR);
    return true;
  }

  void clear() override { ring_.clear(); }

 private:
  // Both searches change nothing, and give the offset after the last WR covered.

  // Only unsignaled WRs may be passed: a signaled one would have had a CQE of its own.
  std::optional<hw::WqeOffset> search_by_offset(const hw::Cqe& cqe) const {
    const hw::WqeOffset named(cqe.key);
    for (hw::WqeOffset offset = first_live(), end = ring_.end(); offset != end;
         offset = offset + 1) {
      if (offset == named) return offset + 1;
      if (ring_[offset].signaled && !cqe.follows_loss) break;
    }
    return std::nullopt;
  }

  // A success covers the WRs that end at or before its PSN; an error also the one that holds it.
  std::optional<hw::WqeOffset> search_by_psn(const hw::Cqe& cqe) const {
    const hw::Psn psn(cqe.key);
    std::optional<hw::WqeOffset> covered;
    for (hw::WqeOffset offset = first_live(), end = ring_.end(); offset != end;
         offset = offset + 1) {
      const SendEntry& entry = ring_[offset];
      if (entry.packets == 0) continue;
      if (psn.before(entry.first_psn)) break;
      if (psn.since(entry.first_psn) < entry.packets) {
        return cqe.failed() || psn == entry.last_psn() ? offset + 1 : covered;
      }
      covered = offset + 1;
    }
    return std::nullopt;  // already retired, or beyond what was posted
  }

  hw::WqeOffset first_live() const { return ring_.oldest() + ring_.flush_pending(); }

  Completion complete(const SendEntry& entry, ibv_wc_status status) const {
    return {entry.wr_id, status, entry.opcode, entry.length, qpn_, true, nullptr, ring_.oldest()};
  }

  const hw::Qpn qpn_;
  Ring<SendEntry> ring_;
  hw::WqeOffset walk_end_;  // of the CQE last matched
};

}  // namespace sv::shadow
