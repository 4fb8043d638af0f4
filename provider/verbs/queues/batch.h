// The ibv_wr_* calls. They build a list of WRs, which ibv_wr_complete posts whole or not at all.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "provider/abi/objects.h"

namespace sv::provider {

class SendSide;

class Batch {
 public:
  // Also fills in the calls.
  Batch(abi::verbs_qp& shown, SendSide& sends, const ibv_qp_cap& sizes);

  void start();
  int complete();
  void abort() { mutex_.unlock(); }

  // Begins the next WR. Like the setters, it keeps a failure for complete().
  ibv_send_wr& add(uint32_t opcode);
  ibv_send_wr& latest();
  void set_sges(std::span<const ibv_sge> sges);
  void set_inline(std::span<const ibv_data_buf> buffers);

 private:
  struct Staged {
    ibv_send_wr wr;
    size_t first_sge;
  };

  template <class Change>
  void attempt(const Change& change);

  const ibv_qp_ex& shown_;
  SendSide& sends_;
  const ibv_qp_cap sizes_;
  std::mutex mutex_;
  std::vector<Staged> staged_;
  std::vector<ibv_sge> sges_;  // of an inline WR, `addr` is an offset into `bytes_` until the end
  std::vector<std::byte> bytes_;
  ibv_send_wr spare_{};  // takes the writes to a WR that could not be added
  int error_ = 0;
};

}  // namespace sv::provider
