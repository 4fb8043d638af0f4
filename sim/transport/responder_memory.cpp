// The responder's part in WRITEs, READs and atomics.
#include "sim/config/opcodes.h"
#include "sim/memory/unmapped.h"
#include "sim/os/text.h"
#include "sim/process/shared_lock.h"
#include "sim/transport/responder.h"

namespace sv::sim {
namespace {

constexpr uint64_t kAtomicBytes = sizeof(uint64_t);

// Makes each atomic atomic with respect to every other on the fabric. It is chosen by the offset in
// the page, which is the same for every mapping of one word.
std::atomic<uint64_t>& lock_of(const Fabric& fabric, const iovec& word) {
  auto& locks = fabric.header().atomic_locks;
  return locks[reinterpret_cast<uint64_t>(word.iov_base) / kAtomicBytes % locks.size()];
}

Reason misaligned(uint64_t address) {
  return {concat("its address, ", Hex{address}, ", is not a multiple of 8")};
}

}  // namespace

Responder::Step Responder::find_remote_buffer(uint64_t length, iovec& target) {
  if (length == 0) return std::nullopt;  // the key of an empty transfer is not checked
  const Access access{request_.remote.key,
                      request_.remote.address,
                      length,
                      info(request_.opcode).remote_access,
                      pd_,
                      qp_.qpn};
  const KeyEntry* entry = landing_ = key_entry(access.key);
  if (check(entry, access) != Denial::none) [[unlikely]] {
    return deny_access(explain_denial(entry, access));
  }
  careful_ = entry->kind == KeyKind::on_demand_region || entry->is_window();
  target = translate(fabric_, *entry, access);
  return std::nullopt;
}

// A WRITE with immediate fails the receive that it would have taken.
Response Responder::deny_access(Reason reason) {
  if (request_.opcode == hw::Opcode::rdma_write_with_imm && qp_.is_reliable() &&
      receives_ != nullptr) {
    if (holder_.settle(receive_home()) || holder_.take(*home_, ReceiveView(fabric_, *receives_))) {
      count(Counter::resp_remote_access_errors);
      return fail_receive(IBV_WC_LOC_ACCESS_ERR, ResponseKind::access_error, std::move(reason));
    }
  }
  return refuse(ResponseKind::access_error, std::move(reason));
}

Responder::Step Responder::copy(PeerMemory::Way way, PieceList local, PieceList targets,
                                bool is_receive) {
  if (targets.empty() || targets[0].iov_len == 0) return std::nullopt;
  const bool careful = careful_ || request_.careful || fabric_.records(Recording::checks);
  switch (visit_.accessor().peers().copy(*home_, way, local, targets, careful)) {
    case Copied::all:
      return std::nullopt;
    case Copied::not_now:
      return Response::not_now(DropReason::peer_stuck);
    case Copied::local_fault:
      return Response{.local_fault = true};
    default:
      Reason reason{concat("the memory at ", Hex{reinterpret_cast<uint64_t>(targets[0].iov_base)},
                           " is registered, but not mapped with the rights that this needs")};
      if (landing_ != nullptr) reason.related[0] = {{"region registered"}, landing_->registered_at};
      if (!careful_) report_unmapped(fabric_, home_->target(), qp_.ordinal, reason);
      if (!is_receive) return deny_access(std::move(reason));
      return fail_receive(behaviour().receive_key_status, ResponseKind::operational_error,
                          std::move(reason));
  }
}

Response Responder::execute_write() {
  if (request_.opcode == hw::Opcode::atomic_write && request_.remote.address % kAtomicBytes != 0) {
    return refuse(ResponseKind::invalid_request, misaligned(request_.remote.address));
  }
  if (uint64_t{state_.received} + request_.length > request_.message_length) {
    return refuse(ResponseKind::invalid_request, {"it carries more bytes than it announced"});
  }
  iovec whole{};
  if (Step end = find_remote_buffer(request_.message_length, whole)) return *end;
  const bool completes = request_.last && info(request_.opcode).takes_receive;
  if (completes) {
    if (Step end = take_receive()) return *end;
  }
  const iovec target = part(whole, state_.received, request_.length);
  std::optional<SharedLock> lock;
  if (request_.opcode == hw::Opcode::atomic_write &&
      !lock.emplace(*home_, lock_of(fabric_, target))) {
    return Response::not_now(DropReason::peer_stuck);
  }
  const auto way = lock ? PeerMemory::Way::to_target_at_once : PeerMemory::Way::to_target;
  if (Step end = copy(way, request_.data, {&target, 1}, false)) return *end;
  if (completes && !complete_receive(IBV_WC_SUCCESS, request_.message_length)) {
    return Response::not_now(DropReason::peer_stuck);
  }
  return accept(ack());
}

Response Responder::execute_read() {
  iovec source{};
  if (Step end = find_remote_buffer(request_.length, source)) return *end;
  Response response{
      .kind = ResponseKind::read_data, .psn = request_.psn, .packets = request_.packets};
  if (Step end = copy(PeerMemory::Way::from_target, request_.data, {&source, 1}, false))
    return *end;
  return response;
}

Response Responder::execute_atomic() {
  if (request_.remote.address % kAtomicBytes != 0) {
    return refuse(ResponseKind::invalid_request, misaligned(request_.remote.address));
  }
  iovec target{};
  if (Step end = find_remote_buffer(kAtomicBytes, target)) return *end;
  const SharedLock lock(*home_, lock_of(fabric_, target));
  if (!lock) return Response::not_now(DropReason::peer_stuck);

  careful_ = true;  // a plain store could not be revoked
  uint64_t value = 0;
  const iovec word = piece(&value, sizeof value);
  if (Step end = copy(PeerMemory::Way::from_target, {&word, 1}, {&target, 1}, false)) return *end;
  const uint64_t original = value;
  if (request_.opcode == hw::Opcode::fetch_add) {
    value += request_.remote.compare_or_add;
  } else if (value == request_.remote.compare_or_add) {
    value = request_.remote.swap;
  }
  if (value != original) {
    if (Step end = copy(PeerMemory::Way::to_target_at_once, {&word, 1}, {&target, 1}, false))
      return *end;
  }
  state_.results[state_.next_result++ % state_.results.size()] = {request_.psn, true, original};
  return accept({.kind = ResponseKind::atomic_result, .psn = request_.psn, .original = original});
}

}  // namespace sv::sim
