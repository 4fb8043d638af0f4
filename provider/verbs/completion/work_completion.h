// From what the shadow queues yield to what the program sees.
#pragma once

#include "shadow/work_queue.h"
#include "sim/config/config.h"
#include "sim/config/opcodes.h"
#include "sim/fabric/contexts.h"

namespace sv::provider {

inline constexpr uint32_t kPoison = 0xbad0bad;

inline ibv_wc_opcode opcode_of(const shadow::Completion& completion) {
  if (completion.is_send) return static_cast<ibv_wc_opcode>(sim::info(completion.opcode).wc_opcode);
  const bool is_write =
      completion.cqe != nullptr && completion.cqe->opcode == hw::Opcode::rdma_write_with_imm;
  return is_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

// After an error only these four fields mean anything, and devices differ in the rest.
[[gnu::cold]] inline void fill_failure(const shadow::Completion& completion, sim::ErrorFields rest,
                                       ibv_wc& wc) {
  if (rest != sim::ErrorFields::unwritten) wc = {};
  if (rest == sim::ErrorFields::opcode) wc.opcode = opcode_of(completion);
  if (rest == sim::ErrorFields::misleading) {
    wc.opcode = completion.is_send ? IBV_WC_RECV : IBV_WC_SEND;
    wc.byte_len = wc.imm_data = wc.src_qp = kPoison;
    wc.wc_flags = IBV_WC_GRH | IBV_WC_WITH_IMM;
  }
  wc.wr_id = completion.wr_id;
  wc.status = completion.status;
  wc.qp_num = completion.qpn.value();
  wc.vendor_err = 0;
}

inline void fill(const shadow::Completion& completion, sim::ErrorFields error_fields, ibv_wc& wc) {
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
    return fill_failure(completion, error_fields, wc);
  wc = {.wr_id = completion.wr_id,
        .opcode = opcode_of(completion),
        .byte_len = completion.length,
        .qp_num = completion.qpn.value()};
  if (completion.is_send) return;
  const hw::Cqe& cqe = *completion.cqe;
  wc.byte_len = cqe.length;
  wc.src_qp = cqe.source_qpn.value();
  wc.slid = cqe.source_lid;
  wc.sl = cqe.service_level;
  wc.wc_flags = cqe.has_grh ? IBV_WC_GRH : 0;
  if (cqe.opcode == hw::Opcode::send) return;
  wc.wc_flags |= cqe.opcode == hw::Opcode::send_with_inv ? IBV_WC_WITH_INV : IBV_WC_WITH_IMM;
  wc.imm_data = cqe.immediate;
}

// `qp` is null for an XRC SRQ.
inline void poison_undefined(const sim::QpContext* qp, ibv_wc& wc) {
  if (wc.status != IBV_WC_SUCCESS) return;
  const bool is_receive = (wc.opcode & IBV_WC_RECV) != 0;
  const bool fetches = wc.opcode == IBV_WC_RDMA_READ || wc.opcode == IBV_WC_COMP_SWAP ||
                       wc.opcode == IBV_WC_FETCH_ADD;
  if (!is_receive && !fetches) wc.byte_len = kPoison;
  if ((wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)) == 0) wc.imm_data = kPoison;
  if (!is_receive || qp == nullptr || qp->type != IBV_QPT_UD) wc.src_qp = kPoison;
}

}  // namespace sv::provider
