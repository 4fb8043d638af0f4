// The BTH's opcode: a service in its top three bits and an operation in the rest (IBA 9.2.1).
#pragma once

#include "sim/config/opcodes.h"

namespace sv::sim::ib {

enum class Service : uint8_t { rc = 0, uc = 1, ud = 3, xrc = 5 };

constexpr Service service_of(uint8_t qp_type) {
  if (qp_type == IBV_QPT_UC) return Service::uc;
  if (qp_type == IBV_QPT_UD) return Service::ud;
  return qp_type == IBV_QPT_XRC_SEND || qp_type == IBV_QPT_XRC_RECV ? Service::xrc : Service::rc;
}
constexpr bool is_reliable(Service service) {
  return service == Service::rc || service == Service::xrc;
}
constexpr bool offers(Service service, hw::Opcode opcode) {
  return is_reliable(service) || (service == Service::uc ? info(opcode).on_uc : info(opcode).on_ud);
}

enum class Operation : uint8_t {
  send_first,
  send_middle,
  send_last,
  send_last_with_immediate,
  send_only,
  send_only_with_immediate,
  write_first,
  write_middle,
  write_last,
  write_last_with_immediate,
  write_only,
  write_only_with_immediate,
  read_request,
  read_response_first,
  read_response_middle,
  read_response_last,
  read_response_only,
  acknowledge,
  atomic_acknowledge,
  compare_swap,
  fetch_add,
  send_last_with_invalidate = 0x16,
  send_only_with_invalidate,
  atomic_write = 0x1d,
};

// What a packet of an operation is and carries.
enum Trait : uint16_t {
  kFirst = 1,
  kLast = 2,
  kOnly = kFirst | kLast,
  kResponse = 4,
  kReth = 8,
  kAtomicEth = 16,
  kAeth = 32,
  kAtomicAckEth = 64,
  kImmDt = 128,
  kIeth = 256,
  kPayload = 512,
};

struct OperationInfo {
  hw::Opcode opcode{};  // of the WR, as far as this packet shows
  uint16_t traits = 0;  // none if the operation is reserved

  constexpr bool has(int wanted) const { return (traits & wanted) == wanted; }
};

inline constexpr std::array<OperationInfo, 32> kOperations = [] {
  using enum hw::Opcode;
  std::array<OperationInfo, 32> table{{
      {send, kFirst | kPayload},
      {send, kPayload},
      {send, kLast | kPayload},
      {send_with_imm, kLast | kImmDt | kPayload},
      {send, kOnly | kPayload},
      {send_with_imm, kOnly | kImmDt | kPayload},
      {rdma_write, kFirst | kReth | kPayload},
      {rdma_write, kPayload},
      {rdma_write, kLast | kPayload},
      {rdma_write_with_imm, kLast | kImmDt | kPayload},
      {rdma_write, kOnly | kReth | kPayload},
      {rdma_write_with_imm, kOnly | kReth | kImmDt | kPayload},
      {rdma_read, kOnly | kReth},
      {rdma_read, kResponse | kFirst | kAeth | kPayload},
      {rdma_read, kResponse | kPayload},
      {rdma_read, kResponse | kLast | kAeth | kPayload},
      {rdma_read, kResponse | kOnly | kAeth | kPayload},
      {send, kResponse | kOnly | kAeth},
      {fetch_add, kResponse | kOnly | kAeth | kAtomicAckEth},
      {compare_swap, kOnly | kAtomicEth},
      {fetch_add, kOnly | kAtomicEth},
      {},
      {send_with_inv, kLast | kIeth | kPayload},
      {send_with_inv, kOnly | kIeth | kPayload},
  }};
  table[static_cast<size_t>(Operation::atomic_write)] = {atomic_write, kOnly | kReth | kPayload};
  return table;
}();

constexpr const OperationInfo& info(Operation operation) {
  return kOperations[static_cast<size_t>(operation) % kOperations.size()];
}
using sim::info;

// The operation of a message that fits one packet. Not for a local WR.
constexpr Operation operation_of(hw::Opcode opcode) {
  using enum Operation;
  constexpr std::array kByOpcode{send_only,
                                 send_only_with_immediate,
                                 send_only_with_invalidate,
                                 write_only,
                                 write_only_with_immediate,
                                 read_request,
                                 compare_swap,
                                 fetch_add,
                                 atomic_write};
  return kByOpcode[static_cast<size_t>(opcode) % kByOpcode.size()];
}

// The operation of a part of what `whole` carries: one that is or is not its first, and its last.
constexpr Operation operation_of_part(Operation whole, bool first, bool last) {
  const OperationInfo& all = info(whole);
  first = first && all.has(kFirst);
  last = last && all.has(kLast);
  if (first == all.has(kFirst) && last == all.has(kLast)) return whole;
  const Operation opening = all.has(kResponse) ? Operation::read_response_first
                            : info(all.opcode).transfer == Transfer::send ? Operation::send_first
                                                                          : Operation::write_first;
  if (last && all.has(kIeth)) return Operation::send_last_with_invalidate;
  // First, middle, last and last with immediate follow each other.
  const int step = first ? 0 : !last ? 1 : all.has(kImmDt) ? 3 : 2;
  return static_cast<Operation>(static_cast<int>(opening) + step);
}

}  // namespace sv::sim::ib
