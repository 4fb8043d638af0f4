// The ibv_wr_* calls. They build a list of WRs, which ibv_wr_complete posts whole or not at all.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "provider/abi/objects.h"
#include "provider/checks/single_user.h"
#include "sim/config/opcodes.h"

namespace sv::provider {

class QueuePair;

// Its bit in send_ops_flags is an opcode's number, but for the atomic write's.
constexpr uint64_t send_ops_flag(uint32_t wr_opcode) {
  constexpr uint32_t kAtomicWriteBit = 12;
  return uint64_t{1} << (wr_opcode == sim::kWrAtomicWrite ? kAtomicWriteBit : wr_opcode);
}

class Batch {
 public:
  // Also fills in the calls.
  Batch(QueuePair& qp, const ibv_qp_cap& sizes, uint64_t operations);

  void start();
  int complete();
  void abort();
  // For `--check`.
  void check_not_inside(std::string_view call) const;

  // Begins the next WR. Like the setters, it keeps a failure for complete().
  ibv_send_wr& add(uint32_t opcode);
  ibv_send_wr& latest();
  void set_sges(std::span<const ibv_sge> sges);
  void set_inline(std::span<const ibv_data_buf> buffers);

 private:
  struct Staged {
    ibv_send_wr wr;
    size_t first_sge;
    uint32_t data_setters;
  };

  template <class Change>
  void attempt(const Change& change);

  template <class... Parts>
  void report(const Parts&... deed) const;
  bool check_open(std::string_view call) const;
  void check_setters() const;
  int post();

  QueuePair& qp_;
  const ibv_qp_ex& shown_;
  const uint64_t operations_;
  const ibv_qp_cap sizes_;
  std::mutex mutex_;
  std::atomic<pthread_t> builder_ = 0;
  SingleUser::Stay stay_;
  std::vector<Staged> staged_;
  std::vector<ibv_sge> sges_;  // of an inline WR, `addr` is an offset into `bytes_` until the end
  std::vector<std::byte> bytes_;
  ibv_send_wr spare_{};  // takes the writes to a WR that could not be added
  int error_ = 0;
};

}  // namespace sv::provider
