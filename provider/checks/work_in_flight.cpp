#include "provider/checks/work_in_flight.h"

#include "provider/checks/finding.h"
#include "provider/checks/peers.h"
#include "sim/config/opcodes.h"
#include "sim/memory/pinned_pages.h"
#include "sim/os/memcheck.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

using sim::Check;
using sim::concat;
using sim::Hex;

bool is_before(hw::WqeOffset offset, hw::WqeOffset end) {
  return static_cast<int32_t>(end.since(offset)) > 0;
}

}  // namespace

std::string WorkInFlight::Work::name() const {
  const std::string_view name = sim::info(opcode).name;
  return concat(name.starts_with('A') || name.starts_with('R') ? "an " : "a ", name, " (wr_id ",
                Hex{wr_id}, ")");
}

bool WorkInFlight::has_finished(const Work& work) const {
  return is_before(work.offset, hw::WqeOffset(qp_.requester.finished));
}

// A receive may be the peer's answer, which tells the program that what it sent has been read.
bool WorkInFlight::is_answered(const Work& work) const {
  return has_answer_ && is_before(work.offset, answered_);
}

// What has not finished has then not begun, unless a rule has broken it off half way.
bool WorkInFlight::is_scheduled() const {
  return qp_.requester.waiting == sim::Waiting::schedule &&
         process_.fabric().header().rules_version == 0;
}

void WorkInFlight::note_post(const ibv_send_wr& wr, const hw::SendWqe& wqe, hw::WqeOffset offset,
                             sim::Frame site) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_posted_, true)) compare_with_peer(process_, qp_, Moment::first_post);
  check_can_drain();
  unsignaled_run_ = wqe.signaled ? 0 : unsignaled_run_ + 1;
  Work& work = work_.emplace_back();
  work.offset = offset;
  work.opcode = wqe.opcode;
  work.signaled = wqe.signaled;
  work.wr_id = wqe.wr_id;
  work.site = site;
  if (qp_.type == IBV_QPT_UD) {
    note_use(Held::address_handle(work.address_handle = wr.wr.ud.ah->handle));
  } else if (sim::info(wqe.opcode).remote_access != 0) {
    work.remote_key = wqe.remote.key;
    work.remote = {wqe.remote.address, wqe.remote.address + wqe.length};
  }
  check_request(work, wqe);
  take_pieces(work, wqe);
  // A request that is built in the buffer of its own reply need not be read from there.
  if (wqe.sge_count == 0 || wqe.length == 0) {
    for (const ibv_sge& sge : std::span(
             wr.sg_list, sim::info(wqe.opcode).transfer == sim::Transfer::local ? 0 : wr.num_sge))
      watch_->owned().share({sge.addr - (sge.length == 0 ? 1 : 0), sge.addr + sge.length});
  }
  check_fenced(work, wqe.fenced);
}

void WorkInFlight::check_request(const Work& work, const hw::SendWqe& wqe) {
  const sim::DeviceConfig& device = process_.fabric().device(qp_.port.device);
  const bool is_datagram = qp_.type == IBV_QPT_UD;
  const uint32_t most = is_datagram ? sim::bytes_of(device.mtu) : device.limits.max_msg_size;
  if (wqe.length > most) {
    report_at(process_, Check::limit_exceeded, qp_.ordinal, work.site,
              concat(work.name(), " has ", wqe.length, " bytes, and the port's ",
                     is_datagram ? "active MTU" : "max_msg_sz", " is ", most));
  }
  const bool fences_in_vain = wqe.fenced && !qp_.is_reliable();
  if ((fences_in_vain || (wqe.solicited && !sim::info(wqe.opcode).takes_receive)) &&
      !std::exchange(has_noted_flag_, true)) {
    report_at(process_, Check::flag_ignored, qp_.ordinal, work.site,
              concat(work.name(),
                     fences_in_vain ? " has IBV_SEND_FENCE, which only a reliable QP has a use for"
                                    : " has IBV_SEND_SOLICITED, and takes no receive"));
  }
}

void WorkInFlight::take_pieces(Work& work, const hw::SendWqe& wqe) {
  const bool fetches = sim::info(wqe.opcode).fetches();
  for (const ibv_sge& sge : std::span(wqe.sges(), wqe.sge_count)) {
    note_use(Held::key(sge.lkey));
    Piece& piece = work.pieces.emplace_back();
    piece.sge = sge;
    const Buffer buffer = buffer_of(piece);
    if (buffer.is_released()) buffer.check_held(work.name(), qp_.ordinal, work.site);
    if (!buffer || buffer.is_released()) continue;
    piece.range = buffer.range();
    OwnedMemory& owned = watch_->owned();
    if ((fetches ? owned.claim(piece.range, false) : owned.share(piece.range)) &&
        !std::exchange(has_noted_sharing_, true)) {
      report_at(process_, Check::buffer_shared, qp_.ordinal, work.site,
                concat(work.name(), " has bytes at ", Hex{sge.addr},
                       " that another outstanding WR may write"));
    }
    if (!fetches) piece.snapshot = buffer.snapshot();
  }
}

// The responder may read for a READ after it has carried out later WRs, and the requester may
// gather for those before a result has landed.
void WorkInFlight::check_fenced(const Work& work, bool is_fenced) {
  if (is_fenced) fetches_.clear();
  const sim::OpcodeInfo& opcode = sim::info(work.opcode);
  const auto report = [&](const Work& fetch, std::string_view deed) {
    report_at(process_, Check::missing_fence, qp_.ordinal, work.site,
              concat(work.name(), " on QP ", qp_.ordinal, " ", deed, " ", fetch.name(),
                     ", which has not completed, and with no fence it may go first"),
              {sim::Related{{"earlier WR posted"}, fetch.site}});
  };
  const auto takes_result_of = [&](const Work& fetch) {
    return std::ranges::any_of(work.pieces, [&](const Piece& source) {
      return std::ranges::any_of(
          fetch.pieces, [&](const Piece& sink) { return source.range.overlaps(sink.range); });
    });
  };
  for (size_t index = 0; opcode.transfer != sim::Transfer::read && index < fetches_.size();
       ++index) {
    const Work& fetch = *fetches_[index];
    if (is_answered(fetch)) continue;
    if (fetch.opcode == hw::Opcode::rdma_read && fetch.remote_key == work.remote_key &&
        fetch.remote.overlaps(work.remote)) {
      report(fetch, "writes the remote bytes of");
    } else if (!opcode.fetches() && takes_result_of(fetch)) {
      report(fetch, "sends the result of");
    }
  }
  if (!opcode.fetches()) return;
  // One more than the depth waits for the oldest, and holds up all behind it.
  fetches_.push_back(&work);
  has_new_fetch_ = true;
  if (fetches_.size() > qp_.max_rd_atomic) fetches_.erase(fetches_.begin());
}

void WorkInFlight::note_doorbell(uint32_t count) {
  if (!std::exchange(has_new_fetch_, false)) return;
  const std::lock_guard lock(mutex_);
  for (size_t left = std::min<size_t>(count, work_.size()); left > 0; --left) {
    Work& work = work_[work_.size() - left];
    // Of one that is unsignaled, the program may learn by watching the buffer.
    if (work.signaled && sim::info(work.opcode).fetches()) watch_result(work);
  }
}

void WorkInFlight::watch_result(Work& work) {
  work.awaits_device = !has_finished(work);
  if (work.awaits_device && (!is_scheduled() || sim::os::is_under_valgrind())) return;
  for (Piece& piece : work.pieces) {
    if (piece.range.empty()) continue;
    if (OwnedMemory::has_sanitizer() && !work.awaits_device) {
      watch_->owned().poison(piece.range);
    } else if (const Buffer buffer = buffer_of(piece);
               buffer.is_pinned() && watch_->can_afford(piece.sge.length)) {
      piece.snapshot = buffer.snapshot();
      if (work.awaits_device && !std::exchange(wants_look_, true)) ask_for_look();
    }
  }
}

void WorkInFlight::find_change(Work& work) const {
  for (const Piece& piece : work.pieces) {
    if (work.change || !piece.snapshot) continue;
    if (auto change = buffer_of(piece).change_since(*piece.snapshot))
      work.change = std::make_unique<Change>(std::move(*change));
  }
}

bool WorkInFlight::look() {
  const std::lock_guard posting(*posting_);
  const std::lock_guard lock(mutex_);
  constexpr ptrdiff_t kNewest = 32;
  for (auto work = work_.rbegin(); is_scheduled() && work != work_.rend() &&
                                   work - work_.rbegin() < kNewest && !has_finished(*work);
       ++work) {
    if (work->awaits_device) find_change(*work);
  }
  return wants_look_ = false;
}

void WorkInFlight::note_full_queue() {
  const std::lock_guard lock(mutex_);
  check_can_drain();
}

// To fill the queue does no harm to a program that then posts no more.
void WorkInFlight::check_can_drain() {
  if (unsignaled_run_ != qp_.send_capacity || qp_.current_state() != IBV_QPS_RTS) return;
  report_here(process_, Check::send_queue_unsignaled, qp_.ordinal,
              concat("the send queue of QP ", qp_.ordinal, " is full, with ",
                     sim::counted(qp_.send_capacity, "unsignaled WR"),
                     ", so no completion will ever free a slot"));
}

void WorkInFlight::note_completion(const shadow::Completion& completion) {
  const std::lock_guard lock(mutex_);
  if (!completion.is_send) {
    answered_ = hw::WqeOffset(qp_.requester.finished);
    has_answer_ = !work_.empty();
    return;
  }
  for (; !work_.empty() && is_before(work_.front().offset, completion.end); work_.pop_front())
    retire(work_.front(), completion.status == IBV_WC_SUCCESS);
  has_answer_ = has_answer_ && is_before(completion.end, answered_);
}

void WorkInFlight::retire(Work& work, bool has_succeeded) {
  if (!sim::info(work.opcode).fetches()) {
    for (const Piece& piece : work.pieces) {
      if (has_succeeded && piece.snapshot) check_source(work, piece);
    }
    return;
  }
  if (!fetches_.empty() && fetches_.front() == &work) fetches_.erase(fetches_.begin());
  if (has_succeeded && !work.awaits_device) find_change(work);
  bool is_explained = !has_succeeded || !work.change;
  for (const Piece& piece : work.pieces) {
    if (piece.range.empty()) continue;
    is_explained = watch_->owned().release(piece.range) || is_explained ||
                   sim::may_have_written(piece.range, &sim::Pin::written_remotely);
  }
  if (is_explained) return;
  report_at(process_, Check::read_buffer_changed, qp_.ordinal, work.site,
            concat("the program wrote to the buffer of ", work.name(), " on QP ", qp_.ordinal,
                   " before it had polled the completion: ", work.change->text));
}

void WorkInFlight::check_source(const Work& work, const Piece& piece) {
  const bool was_answered = is_answered(work);
  // Software that does its own acknowledging on UD rightly goes by those.
  const bool outlasts_answer = work.signaled && qp_.is_reliable() &&
                               process_.fabric().behaviour(qp_.port.device).receive_before_send;
  if (was_answered && !outlasts_answer) return;
  const Buffer buffer = buffer_of(piece);
  if (buffer.is_released() && !was_answered) buffer.check_held(work.name(), qp_.ordinal, work.site);
  const auto change = buffer.change_since(*piece.snapshot);
  // The answer itself may have been put there.
  if (!change || (was_answered &&
                  (!buffer.is_pinned() || sim::may_have_written(piece.range, &sim::Pin::written))))
    return;
  report_at(
      process_, Check::send_buffer_changed, qp_.ordinal, work.site,
      concat("the buffer of a ", sim::info(work.opcode).name, " on QP ", qp_.ordinal, " (wr_id ",
             Hex{work.wr_id}, ", at ", Hex{piece.sge.addr},
             ") was changed between its post and the poll of its completion: ", change->text));
}

void WorkInFlight::note_error() {
  const std::lock_guard lock(mutex_);
  for (Work& work : work_) {
    for (Piece& piece : work.pieces) watch_->owned().lift_poison(piece.range);
  }
}

void WorkInFlight::reset() {
  const std::lock_guard lock(mutex_);
  for (; !work_.empty(); work_.pop_front()) retire(work_.front(), false);
  unsignaled_run_ = 0;
  has_posted_ = has_answer_ = false;
}

void WorkInFlight::check_not_using(const Departure& departure) {
  // In ERR the device touches no more memory.
  if (!qp_.can_receive()) return;
  const std::lock_guard lock(mutex_);
  // An unsignaled WR that has finished may never get a completion to wait for.
  const auto user = std::ranges::find_if(work_, [&](const Work& work) {
    return (work.signaled || !has_finished(work)) && !is_answered(work) &&
           (Held::address_handle(work.address_handle) == departure.thing ||
            std::ranges::any_of(work.pieces, [&](const Piece& piece) {
              return Held::key(piece.sge.lkey) == departure.thing;
            }));
  });
  if (user != work_.end())
    departure.report(process_, qp_.ordinal, concat(user->name(), " on QP ", qp_.ordinal),
                     user->site);
}

}  // namespace sv::provider
