#include "provider/checks/work_in_flight.h"

#include "provider/checks/finding.h"
#include "provider/checks/peers.h"
#include "sim/config/opcodes.h"
#include "sim/memory/unmapped.h"
#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "sim/process/peer_access.h"

namespace sv::provider {
namespace {

using sim::concat;
using sim::Hex;

// A large buffer is sampled, both ends included, so that the check costs less than the copy.
uint64_t digest_bytes(const iovec& buffer) {
  constexpr size_t kWhole = 64 << 10;
  constexpr size_t kSample = 256;
  const std::string_view bytes(static_cast<const char*>(buffer.iov_base), buffer.iov_len);
  const std::hash<std::string_view> hash;
  if (bytes.size() <= kWhole) return hash(bytes);
  uint64_t digest = hash(bytes.substr(bytes.size() - kSample));
  for (size_t start = 0; start < bytes.size(); start += bytes.size() / (kWhole / kSample)) {
    digest = sim::mix(digest, hash(bytes.substr(start, kSample)));
  }
  return digest;
}

}  // namespace

void WorkInFlight::note_post(const hw::SendWqe& wqe, hw::WqeOffset offset, sim::Frame site) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_posted_, true)) compare_with_peer(process_, qp_, Moment::first_post);
  check_can_drain();
  unsignaled_run_ = wqe.signaled ? 0 : unsignaled_run_ + 1;
  if (wqe.sge_count == 0) return;
  Work& work = work_.emplace_back(Work{
      offset, wqe.opcode, wqe.signaled, wqe.wr_id, site, {wqe.sges(), wqe.sges() + wqe.sge_count}});
  if (!sim::info(wqe.opcode).fetches()) work.digest = digest_of(work);
}

void WorkInFlight::note_full_queue() {
  const std::lock_guard lock(mutex_);
  check_can_drain();
}

// To fill the queue does no harm to a program that then posts no more.
void WorkInFlight::check_can_drain() {
  if (unsignaled_run_ != qp_.send_capacity || qp_.current_state() != IBV_QPS_RTS) return;
  report_here(process_, sim::Check::send_queue_unsignaled, qp_.ordinal,
              concat("the send queue of QP ", qp_.ordinal, " is full, with ",
                     sim::counted(qp_.send_capacity, "unsignaled WR"),
                     ", so no completion will ever free a slot"));
}

// None if the memory cannot be read safely, or is not the program's to change.
std::optional<uint64_t> WorkInFlight::digest_of(const Work& work) const {
  const sim::PeerAccess own_memory(process_, process_.id());
  if (!own_memory) return std::nullopt;
  uint64_t digest = 0;
  for (const ibv_sge& sge : work.sges) {
    if (sge.length == 0) continue;
    const sim::Access access{hw::Key(sge.lkey), sge.addr, sge.length, 0, qp_.pd};
    const sim::KeyEntry* entry = process_.keys().find(access.key);
    if (sim::check(entry, access) != sim::Denial::none || entry->kind != sim::KeyKind::region)
      return std::nullopt;
    const iovec buffer = sim::translate(process_.fabric(), *entry, access);
    if (sim::find_unmapped(process_.fabric(), process_.id(), qp_.ordinal, buffer,
                           entry->registered_at))
      return std::nullopt;
    digest = sim::mix(digest, digest_bytes(buffer));
  }
  return digest;
}

bool WorkInFlight::has_finished(const Work& work) const {
  return static_cast<int32_t>(qp_.requester.finished - work.offset.value()) > 0;
}

void WorkInFlight::note_completion(const shadow::Completion& completion) {
  const std::lock_guard lock(mutex_);
  if (!completion.is_send) {
    // It may be the peer's answer, which tells the program that what it sent has been read.
    while (!work_.empty() && has_finished(work_.front())) work_.pop_front();
    return;
  }
  for (; !work_.empty() && static_cast<int32_t>(completion.end.since(work_.front().offset)) > 0;
       work_.pop_front()) {
    if (completion.status == IBV_WC_SUCCESS) check_unchanged(work_.front());
  }
}

void WorkInFlight::check_unchanged(const Work& work) {
  if (!work.digest || digest_of(work).value_or(*work.digest) == *work.digest) return;
  report_at(process_, sim::Check::send_buffer_changed, qp_.ordinal, work.site,
            concat("the buffer of a ", sim::info(work.opcode).name, " on QP ", qp_.ordinal,
                   " (wr_id ", Hex{work.wr_id}, ", at ", Hex{work.sges[0].addr},
                   ") was changed between its post and the poll of its completion"));
}

void WorkInFlight::reset() {
  const std::lock_guard lock(mutex_);
  work_.clear();
  unsignaled_run_ = 0;
  has_posted_ = false;
}

void WorkInFlight::check_not_using(hw::Key key, sim::Frame registered_at, bool has_receive) {
  const std::lock_guard lock(mutex_);
  // An unsignaled WR that has finished may never get a completion to wait for.
  const auto user = std::ranges::find_if(work_, [&](const Work& work) {
    return (work.signaled || !has_finished(work)) &&
           std::ranges::any_of(work.sges,
                               [&](const ibv_sge& sge) { return sge.lkey == key.value(); });
  });
  if (user == work_.end() && !has_receive) return;
  std::array<sim::Related, 2> related{sim::Related{{"region registered"}, registered_at}};
  if (user != work_.end()) related[1] = {{"WR posted"}, user->site};
  report_here(process_, sim::Check::region_deregistered_in_flight, qp_.ordinal,
              concat("the region with lkey ", Hex{key.value()}, " is deregistered while ",
                     user != work_.end() ? concat("a ", sim::info(user->opcode).name, " (wr_id ",
                                                  Hex{user->wr_id}, ")")
                                         : "a receive",
                     " on QP ", qp_.ordinal, " that uses it is outstanding"),
              related);
}

}  // namespace sv::provider
