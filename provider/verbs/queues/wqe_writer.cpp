#include "provider/verbs/queues/wqe_writer.h"

#include <cstring>

#include "provider/verbs/queues/address.h"
#include "provider/verbs/queues/sges.h"
#include "sim/config/names.h"

namespace sv::provider {
namespace {

using sim::Hex;
using sim::Transfer;

constexpr uint64_t kLongestMessage = uint64_t{1} << 31;

hw::WindowBinding binding_of(const ibv_send_wr& wr) {
  const auto& [window, key, range] = wr.bind_mw;
  if (window == nullptr || (range.mr == nullptr && range.length != 0)) {
    sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " binds no window, or to no region");
  }
  return {.address = range.addr,
          .length = range.length,
          .window = hw::Key(hw::Key(window->rkey).index(), hw::Key(key).tag()),
          .region = hw::Key(range.mr != nullptr ? range.mr->lkey : 0),
          .access = range.mw_access_flags};
}

}  // namespace

WqeWriter::WqeWriter(const Context& context, ibv_qp_type type, const ibv_qp_cap& sizes,
                     bool signals_all)
    : context_(context),
      behaviour_(context.config().behaviour),
      type_(type),
      max_sge_(sizes.max_send_sge),
      max_read_sge_(context.config().limits.max_sge_rd),
      max_inline_(sizes.max_inline_data),
      signals_all_(signals_all) {
  for (size_t index = 0; index < hw::kOpcodeCount; ++index) {
    const auto opcode = static_cast<hw::Opcode>(index);
    if (is_supported(opcode, context.config().capabilities) &&
        (suits(opcode, type) || !behaviour_.check_opcodes_at_post)) {
      opcodes_[sim::info(opcode).wr_opcode] = opcode;
    }
  }
}

uint32_t WqeWriter::wqe_bytes(const ibv_qp_cap& sizes) {
  const size_t data =
      std::max<size_t>(sizes.max_send_sge * sizeof(ibv_sge), (sizes.max_inline_data + 7) / 8 * 8);
  return static_cast<uint32_t>(sizeof(hw::SendWqe) + data);
}

bool WqeWriter::is_supported(hw::Opcode opcode, const sim::Capabilities& capabilities) {
  const Transfer transfer = sim::info(opcode).transfer;
  if (opcode == hw::Opcode::send_with_imm || opcode == hw::Opcode::rdma_write_with_imm)
    return capabilities.immediate_data;
  if (transfer == Transfer::atomic || opcode == hw::Opcode::atomic_write)
    return capabilities.atomics;
  return (transfer != Transfer::local && opcode != hw::Opcode::send_with_inv) ||
         capabilities.memory_windows;
}

bool WqeWriter::suits(hw::Opcode opcode, ibv_qp_type type) {
  return type == IBV_QPT_UD ? sim::info(opcode).on_ud
                            : type != IBV_QPT_UC || sim::info(opcode).on_uc;
}

void WqeWriter::refuse_opcode(const ibv_send_wr& wr) const {
  const auto opcode = sim::opcode_of_wr(wr.opcode);
  if (!opcode)
    sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " has the unknown opcode ",
                static_cast<int>(wr.opcode));
  if (suits(*opcode, type_)) {
    sim::refuse(EOPNOTSUPP, "the device's profile or the trace has switched off what ",
                sim::info(*opcode).name, " needs");
  }
  sim::refuse(EINVAL, "a ", sim::name_in(sim::kQpTypeNames, type_), " QP cannot carry ",
              sim::info(*opcode).name);
}

void WqeWriter::write(const ibv_send_wr& wr, hw::SendWqe& wqe) const {
  const auto code = static_cast<uint32_t>(wr.opcode);
  if (code >= opcodes_.size() || !opcodes_[code]) [[unlikely]]
    refuse_opcode(wr);
  wqe.wr_id = wr.wr_id;
  wqe.immediate = wr.imm_data;
  wqe.srq_number = type_ == IBV_QPT_XRC_SEND ? wr.qp_type.xrc.remote_srqn : 0;
  wqe.opcode = *opcodes_[code];
  wqe.signaled = is_signaled(wr);
  wqe.solicited = (wr.send_flags & IBV_SEND_SOLICITED) != 0;
  wqe.fenced = (wr.send_flags & IBV_SEND_FENCE) != 0;
  write_data(wr, wqe);
  write_target(wr, wqe);
}

void WqeWriter::write_data(const ibv_send_wr& wr, hw::SendWqe& wqe) const {
  const sim::OpcodeInfo& opcode = sim::info(wqe.opcode);
  const auto sges = opcode.transfer == Transfer::local
                        ? std::span<const ibv_sge>()
                        : checked_sges(wr, max_sge_, behaviour_.too_many_sges_errno);
  if (sges.size() > max_read_sge_ && opcode.transfer == Transfer::read) [[unlikely]] {
    sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " is a READ with ", sges.size(),
                " SGEs, and the device's max_sge_rd is ", max_read_sge_);
  }
  const uint64_t length = total_length(sges);
  const bool is_atomic_write = wqe.opcode == hw::Opcode::atomic_write;
  if (length > kLongestMessage || (is_atomic_write && length != sizeof(uint64_t))) [[unlikely]] {
    sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " has ", sim::counted(length, "byte"),
                ", which no ", opcode.name, " can");
  }
  wqe.length = static_cast<uint32_t>(length);
  wqe.inlined = (wr.send_flags & IBV_SEND_INLINE) != 0;
  wqe.sge_count = wqe.inlined ? 0 : static_cast<uint8_t>(sges.size());
  if (!wqe.inlined) {
    for (size_t index = 0; index < sges.size(); ++index) wqe.sges()[index] = sges[index];
    return;
  }
  if (opcode.fetches()) [[unlikely]]
    sim::refuse(EINVAL, opcode.name, " cannot be IBV_SEND_INLINE");
  if (length > max_inline_ && !is_atomic_write) [[unlikely]] {
    sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " has ", length,
                " bytes inline, and the QP's max_inline_data is ", max_inline_);
  }
  std::byte* next = wqe.inline_data();
  for (const ibv_sge& sge : sges) {
    if (sge.length != 0) std::memcpy(next, reinterpret_cast<const void*>(sge.addr), sge.length);
    next += sge.length;
  }
}

void WqeWriter::write_target(const ibv_send_wr& wr, hw::SendWqe& wqe) const {
  if (type_ == IBV_QPT_UD && sim::info(wqe.opcode).on_ud) {
    if (wr.wr.ud.ah == nullptr || wr.wr.ud.ah->context->device != context_.shown()->device)
        [[unlikely]] {
      sim::refuse(EINVAL, "wr_id ", Hex{wr.wr_id}, " has no address handle of this device");
    }
    wqe.datagram = {AddressHandle::of(wr.wr.ud.ah).path(), hw::Qpn(wr.wr.ud.remote_qpn),
                    wr.wr.ud.remote_qkey};
  } else if (wqe.opcode == hw::Opcode::bind_mw) {
    wqe.binding = binding_of(wr);
  } else if (sim::info(wqe.opcode).transfer == Transfer::atomic) {
    const auto& atomic = wr.wr.atomic;
    if (behaviour_.check_atomics_at_post && atomic.remote_addr % sizeof(uint64_t) != 0) {
      sim::refuse(EINVAL, "the atomic's address, ", Hex{atomic.remote_addr},
                  ", is not a multiple of 8");
    }
    wqe.remote = {atomic.remote_addr, atomic.compare_add, atomic.swap, hw::Key(atomic.rkey)};
  } else if (sim::info(wqe.opcode).remote_access != 0) {
    wqe.remote = {.address = wr.wr.rdma.remote_addr, .key = hw::Key(wr.wr.rdma.rkey)};
  } else {
    wqe.remote = {};
  }
}

}  // namespace sv::provider
