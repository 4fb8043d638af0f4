#include "provider/verbs/completion/extended_polling.h"

#include "provider/verbs/completion/cq.h"

namespace sv::provider {
namespace {

int next_poll(ibv_cq_ex* shown) try {
  Cq& cq = Cq::of(shown);
  auto& [wc, time] = cq.batch.current;
  const int made = cq.poll(1, &wc, &time);
  if (made <= 0) return made == 0 ? ENOENT : -made;
  shown->wr_id = wc.wr_id;
  shown->status = wc.status;
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

int start_poll(ibv_cq_ex* shown, ibv_poll_cq_attr* attributes) {
  Cq& cq = Cq::of(shown);
  if ((attributes != nullptr && attributes->comp_mask != 0) || cq.process().is_inherited())
    return EINVAL;
  cq.batch.mutex.lock();
  const int error = next_poll(shown);
  if (error != 0) cq.batch.mutex.unlock();
  return error;
}

template <class Result, auto Field>
Result read(ibv_cq_ex* shown) {
  return Cq::of(shown).batch.current.wc.*Field;
}

uint64_t read_wallclock(ibv_cq_ex* shown) {
  const Cq& cq = Cq::of(shown);
  const auto age = cq.fabric().now() - cq.batch.current.time;
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch() - age)
      .count();
}

}  // namespace

void add_extended_polling(ibv_cq_ex& cq) {
  cq.start_poll = start_poll;
  cq.next_poll = next_poll;
  cq.end_poll = [](ibv_cq_ex* shown) { Cq::of(shown).batch.mutex.unlock(); };
  cq.read_opcode = read<ibv_wc_opcode, &ibv_wc::opcode>;
  cq.read_vendor_err = read<uint32_t, &ibv_wc::vendor_err>;
  cq.read_byte_len = read<uint32_t, &ibv_wc::byte_len>;
  cq.read_imm_data = [](ibv_cq_ex* shown) { return Cq::of(shown).batch.current.wc.imm_data; };
  cq.read_qp_num = read<uint32_t, &ibv_wc::qp_num>;
  cq.read_src_qp = read<uint32_t, &ibv_wc::src_qp>;
  cq.read_wc_flags = read<unsigned, &ibv_wc::wc_flags>;
  cq.read_slid = read<uint32_t, &ibv_wc::slid>;
  cq.read_sl = read<uint8_t, &ibv_wc::sl>;
  cq.read_dlid_path_bits = read<uint8_t, &ibv_wc::dlid_path_bits>;
  cq.read_completion_ts = [](ibv_cq_ex* shown) -> uint64_t {
    return Cq::of(shown).batch.current.time.count();
  };
  cq.read_completion_wallclock_ns = read_wallclock;
}

}  // namespace sv::provider
