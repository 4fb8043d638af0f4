// Checks a send WR and writes it as a WQE.
#pragma once

#include "provider/verbs/core/context.h"
#include "sim/config/opcodes.h"

namespace sv::provider {

class WqeWriter {
 public:
  WqeWriter(const Context& context, ibv_qp_type type, const ibv_qp_cap& sizes, bool signals_all);

  static uint32_t wqe_bytes(const ibv_qp_cap& sizes);
  // Whether the device has the opcode at all, and whether this type of QP does.
  static bool is_supported(hw::Opcode opcode, const sim::Capabilities& capabilities);
  static bool suits(hw::Opcode opcode, ibv_qp_type type);

  bool is_signaled(const ibv_send_wr& wr) const {
    return signals_all_ || (wr.send_flags & IBV_SEND_SIGNALED) != 0;
  }

  // Throws sim::Error.
  void write(const ibv_send_wr& wr, hw::SendWqe& wqe) const;

 private:
  [[noreturn]] void refuse_opcode(const ibv_send_wr& wr) const;
  void write_data(const ibv_send_wr& wr, hw::SendWqe& wqe) const;
  void write_target(const ibv_send_wr& wr, hw::SendWqe& wqe) const;

  const Context& context_;
  const sim::Behaviour& behaviour_;
  const ibv_qp_type type_;
  const uint32_t max_sge_;
  const uint32_t max_read_sge_;
  const uint32_t max_inline_;
  const bool signals_all_;
  std::array<std::optional<hw::Opcode>, sim::kWrAtomicWrite + 1> opcodes_;  // by ibv_wr_opcode
};

}  // namespace sv::provider
