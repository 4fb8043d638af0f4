#include "provider/verbs/completion/extended_polling.h"

#include <bit>

#include "provider/checks/finding.h"
#include "provider/verbs/completion/cq.h"
#include "sim/log/freedoms.h"
#include "sim/os/text.h"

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
  // As when the kernel is updating the clock that stamps are converted by.
  constexpr uint32_t kBusyEvery = 8;
  const bool is_busy = (cq.batch.fields & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK) != 0 &&
                       cq.context().config().behaviour.busy_polls &&
                       cq.batch.starts++ % kBusyEvery == 0;
  if (is_busy && cq.batch.starts == 1)
    sim::note_freedom(cq.fabric(), cq.process().id(), 0, &sim::Behaviour::busy_polls,
                      "ibv_start_poll gave EBUSY");
  const int error = is_busy ? EBUSY : next_poll(shown);
  if (error != 0) cq.batch.mutex.unlock();
  return error;
}

void end_poll(ibv_cq_ex* shown) { Cq::of(shown).batch.mutex.unlock(); }

template <class Result, auto Field>
Result read(ibv_cq_ex* shown) {
  return Cq::of(shown).batch.current.wc.*Field;
}

uint32_t read_immediate(ibv_cq_ex* shown) { return Cq::of(shown).batch.current.wc.imm_data; }

uint64_t read_stamp(ibv_cq_ex* shown) { return Cq::of(shown).batch.current.time.count(); }

uint64_t read_wallclock(ibv_cq_ex* shown) {
  const Cq& cq = Cq::of(shown);
  const auto age = cq.fabric().now() - cq.batch.current.time;
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch() - age)
      .count();
}

// The same calls under `--check`.

void report(const Cq& cq, std::string_view deed) try {
  report_here(cq.process(), sim::Check::poll_calls_misused, 0,
              sim::concat(deed, ", on CQ ", cq.ordinal()));
} catch (const std::exception&) {
  // There is no memory to say it in.
}

bool is_open(const Cq& cq, std::string_view otherwise) {
  if (cq.batch.reader != 0) return true;
  report(cq, otherwise);
  return false;
}

int checked_start(ibv_cq_ex* shown, ibv_poll_cq_attr* attributes) {
  Cq& cq = Cq::of(shown);
  if (cq.batch.reader == pthread_self())
    report(cq, "ibv_start_poll comes again before ibv_end_poll");
  SingleUser::Stay stay(cq.single_user(), cq.process());
  const int error = start_poll(shown, attributes);
  if (error != 0) return error;
  cq.batch.reader = pthread_self();
  cq.batch.stay = std::move(stay);
  return 0;
}

int checked_next(ibv_cq_ex* shown) {
  return is_open(Cq::of(shown), "ibv_next_poll follows no successful ibv_start_poll")
             ? next_poll(shown)
             : EINVAL;
}

void checked_end(ibv_cq_ex* shown) {
  Cq& cq = Cq::of(shown);
  if (!is_open(cq, "ibv_end_poll follows no successful ibv_start_poll")) return;
  cq.batch.stay = {};
  cq.batch.reader = 0;
  end_poll(shown);
}

// By the number of the flag's bit.
constexpr auto kFlagNames = std::to_array<std::string_view>(
    {"BYTE_LEN", "IMM", "QP_NUM", "SRC_QP", "SLID", "SL", "DLID_PATH_BITS", "COMPLETION_TIMESTAMP",
     "", "", "", "COMPLETION_TIMESTAMP_WALLCLOCK"});

void check_read(const Cq& cq, uint64_t flag) try {
  is_open(cq, "a field is read outside ibv_start_poll and ibv_end_poll");
  if ((cq.batch.fields & flag) == flag) return;
  report(cq, sim::concat("a field is read that needs IBV_WC_EX_WITH_",
                         kFlagNames[std::countr_zero(flag)], " in wc_flags"));
} catch (const std::exception&) {
  // There is no memory to say it in.
}

template <auto Read, uint64_t Flag = 0>
auto reader(const Cq& cq) {
  const auto checked = [](ibv_cq_ex* shown) {
    check_read(Cq::of(shown), Flag);
    return Read(shown);
  };
  return cq.is_checked() ? +checked : Read;
}

}  // namespace

void add_extended_polling(ibv_cq_ex& shown, uint64_t wc_flags) {
  Cq& cq = Cq::of(&shown);
  cq.batch.fields = wc_flags;
  shown.start_poll = cq.is_checked() ? checked_start : start_poll;
  shown.next_poll = cq.is_checked() ? checked_next : next_poll;
  shown.end_poll = cq.is_checked() ? checked_end : end_poll;
  shown.read_opcode = reader<read<ibv_wc_opcode, &ibv_wc::opcode>>(cq);
  shown.read_vendor_err = reader<read<uint32_t, &ibv_wc::vendor_err>>(cq);
  shown.read_wc_flags = reader<read<unsigned, &ibv_wc::wc_flags>>(cq);
  shown.read_byte_len = reader<read<uint32_t, &ibv_wc::byte_len>, IBV_WC_EX_WITH_BYTE_LEN>(cq);
  shown.read_imm_data = reader<read_immediate, IBV_WC_EX_WITH_IMM>(cq);
  shown.read_qp_num = reader<read<uint32_t, &ibv_wc::qp_num>, IBV_WC_EX_WITH_QP_NUM>(cq);
  shown.read_src_qp = reader<read<uint32_t, &ibv_wc::src_qp>, IBV_WC_EX_WITH_SRC_QP>(cq);
  shown.read_slid = reader<read<uint32_t, &ibv_wc::slid>, IBV_WC_EX_WITH_SLID>(cq);
  shown.read_sl = reader<read<uint8_t, &ibv_wc::sl>, IBV_WC_EX_WITH_SL>(cq);
  shown.read_dlid_path_bits =
      reader<read<uint8_t, &ibv_wc::dlid_path_bits>, IBV_WC_EX_WITH_DLID_PATH_BITS>(cq);
  shown.read_completion_ts = reader<read_stamp, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP>(cq);
  shown.read_completion_wallclock_ns =
      reader<read_wallclock, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK>(cq);
}

}  // namespace sv::provider
