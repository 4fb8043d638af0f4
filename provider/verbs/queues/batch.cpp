#include "provider/verbs/queues/batch.h"

#include <cstring>

#include "provider/checks/finding.h"
#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/queue_pair.h"

namespace sv::provider {
namespace {

Batch& batch_of(ibv_qp_ex* qp) { return *static_cast<QueuePair&>(Qp::of(qp)).batch; }

template <uint32_t Opcode>
ibv_send_wr& add_rdma(ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
  ibv_send_wr& wr = batch_of(qp).add(Opcode);
  wr.wr.rdma = {address, rkey};
  return wr;
}

void add_builders(ibv_qp_ex& calls) {
  using Q = ibv_qp_ex*;
  calls.wr_send = [](Q qp) { batch_of(qp).add(IBV_WR_SEND); };
  calls.wr_send_imm = [](Q qp, __be32 value) {
    batch_of(qp).add(IBV_WR_SEND_WITH_IMM).imm_data = value;
  };
  calls.wr_send_inv = [](Q qp, uint32_t key) {
    batch_of(qp).add(IBV_WR_SEND_WITH_INV).invalidate_rkey = key;
  };
  calls.wr_send_tso = [](Q qp, void*, uint16_t, uint16_t) { batch_of(qp).add(IBV_WR_TSO); };
  calls.wr_local_inv = [](Q qp, uint32_t key) {
    batch_of(qp).add(IBV_WR_LOCAL_INV).invalidate_rkey = key;
  };
  calls.wr_rdma_read = [](Q qp, uint32_t key, uint64_t address) {
    add_rdma<IBV_WR_RDMA_READ>(qp, key, address);
  };
  calls.wr_rdma_write = [](Q qp, uint32_t key, uint64_t address) {
    add_rdma<IBV_WR_RDMA_WRITE>(qp, key, address);
  };
  calls.wr_rdma_write_imm = [](Q qp, uint32_t key, uint64_t address, __be32 value) {
    add_rdma<IBV_WR_RDMA_WRITE_WITH_IMM>(qp, key, address).imm_data = value;
  };
  calls.wr_atomic_cmp_swp = [](Q qp, uint32_t key, uint64_t address, uint64_t compare,
                               uint64_t swap) {
    batch_of(qp).add(IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
  };
  calls.wr_atomic_fetch_add = [](Q qp, uint32_t key, uint64_t address, uint64_t amount) {
    batch_of(qp).add(IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, amount, 0, key};
  };
  calls.wr_bind_mw = [](Q qp, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* range) {
    batch_of(qp).add(IBV_WR_BIND_MW).bind_mw = {window, key, *range};
  };
}

void add_setters(ibv_qp_ex& calls) {
  using Q = ibv_qp_ex*;
  calls.wr_set_ud_addr = [](Q qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    batch_of(qp).latest().wr.ud = {ah, qpn, qkey};
  };
  calls.wr_set_xrc_srqn = [](Q qp, uint32_t number) {
    batch_of(qp).latest().qp_type.xrc.remote_srqn = number;
  };
  calls.wr_set_sge = [](Q qp, uint32_t key, uint64_t address, uint32_t length) {
    const ibv_sge sge{address, length, key};
    batch_of(qp).set_sges({&sge, 1});
  };
  calls.wr_set_sge_list = [](Q qp, size_t count, const ibv_sge* sges) {
    batch_of(qp).set_sges({sges, count});
  };
  calls.wr_set_inline_data = [](Q qp, void* address, size_t length) {
    const ibv_data_buf buffer{address, length};
    batch_of(qp).set_inline({&buffer, 1});
  };
  calls.wr_set_inline_data_list = [](Q qp, size_t count, const ibv_data_buf* buffers) {
    batch_of(qp).set_inline({buffers, count});
  };
}

void add_atomic_write(ibv_qp_ex* qp, uint32_t key, uint64_t address, const void* value) {
  add_rdma<sim::kWrAtomicWrite>(qp, key, address);
  const ibv_data_buf word{const_cast<void*>(value), sizeof(uint64_t)};
  batch_of(qp).set_inline({&word, 1});
}

int complete_batch(ibv_qp_ex* qp) { return batch_of(qp).complete(); }

}  // namespace

Batch::Batch(QueuePair& qp, const ibv_qp_cap& sizes, uint64_t operations)
    : qp_(qp), shown_(qp.shown().qp_ex), operations_(operations), sizes_(sizes) {
  abi::verbs_qp& shown = qp.shown();
  add_builders(shown.qp_ex);
  add_setters(shown.qp_ex);
  shown.qp_ex.wr_start = [](ibv_qp_ex* which) { batch_of(which).start(); };
  shown.qp_ex.wr_complete = complete_batch;
  shown.qp_ex.wr_abort = [](ibv_qp_ex* which) { batch_of(which).abort(); };
  if (abi::qp_ex_has_atomic_write()) {
    // Older headers have no name for its place.
    const auto call = add_atomic_write;
    std::memcpy(shown.room + abi::kQpExSizeIn34, &call, sizeof call);
  }
  abi::expose_qp_ex(shown);
}

template <class Change>
void Batch::attempt(const Change& change) {
  if (error_ != 0) return;
  try {
    change();
  } catch (const std::exception& exception) {
    error_ = explain_refusal(sim::Verb::ibv_post_send, exception);
  }
}

template <class... Parts>
void Batch::report(const Parts&... deed) const try {
  const sim::QpContext* const qp = qp_.own_context();
  if (!qp_.is_checked() || qp == nullptr) return;
  report_here(qp_.process(), sim::Check::wr_calls_misused, qp->ordinal,
              sim::concat(deed..., ", on QP ", qp->ordinal));
} catch (const std::exception&) {
  // There is no memory to say it in.
}

inline bool Batch::check_open(std::string_view call) const {
  if (builder_.load(std::memory_order_relaxed) != 0) [[likely]]
    return true;
  report(call, " follows no ibv_wr_start");
  return false;
}

void Batch::check_not_inside(std::string_view call) const {
  if (builder_.load(std::memory_order_relaxed) == pthread_self()) [[unlikely]]
    report(call, " comes between ibv_wr_start and ibv_wr_complete");
}

void Batch::check_setters() const {
  for (const Staged& each : staged_) {
    const auto opcode = sim::opcode_of_wr(each.wr.opcode);
    if (!opcode) continue;
    const sim::OpcodeInfo& info = sim::info(*opcode);
    const uint32_t needed = info.transfer == sim::Transfer::local ? 0 : 1;
    if (each.data_setters != needed)
      report("a ", info.name, " (wr_id ", sim::Hex{each.wr.wr_id}, ") was given ",
             sim::counted(each.data_setters, "data setter"), ", and takes ", needed);
  }
}

void Batch::abort() {
  if (!check_open("ibv_wr_abort")) return;
  stay_ = {};
  builder_.store(0, std::memory_order_relaxed);
  mutex_.unlock();
}

void Batch::start() {
  check_not_inside("ibv_wr_start");
  SingleUser::Stay stay(qp_.single_sender(), qp_.process());
  mutex_.lock();
  stay_ = std::move(stay);
  builder_.store(pthread_self(), std::memory_order_relaxed);
  staged_.clear();
  sges_.clear();
  bytes_.clear();
  error_ = 0;
  attempt([&] { qp_.require_own(); });
}

ibv_send_wr& Batch::add(uint32_t opcode) {
  if (!check_open("a WR builder")) return spare_;
  if ((operations_ & send_ops_flag(opcode)) == 0) [[unlikely]] {
    const auto known = sim::opcode_of_wr(opcode);
    report(known ? sim::info(*known).name : "TSO", " is built, and was not in send_ops_flags");
  }
  attempt([&] {
    if (staged_.size() == sizes_.max_send_wr) {
      sim::refuse(ENOMEM, "the batch has more WRs than the send queue's ", sizes_.max_send_wr,
                  " (max_send_wr)");
    }
    staged_.push_back({{.wr_id = shown_.wr_id,
                        .opcode = static_cast<ibv_wr_opcode>(opcode),
                        .send_flags = shown_.wr_flags & ~IBV_SEND_INLINE}});
  });
  return latest();
}

ibv_send_wr& Batch::latest() {
  if (!check_open("an ibv_wr_set_ call")) return spare_;
  attempt([&] {
    if (staged_.empty())
      sim::refuse(EINVAL, "an ibv_wr_set_ call comes before any WR has been begun");
  });
  return error_ == 0 ? staged_.back().wr : spare_;
}

void Batch::set_sges(std::span<const ibv_sge> sges) {
  ibv_send_wr& wr = latest();
  if (&wr == &spare_) return;
  attempt([&] {
    // One too many is enough for the post to refuse it.
    sges = sges.first(std::min<size_t>(sges.size(), sizes_.max_send_sge + 1));
    wr.num_sge = static_cast<int>(sges.size());
    wr.send_flags &= ~IBV_SEND_INLINE;
    staged_.back().first_sge = sges_.size();
    ++staged_.back().data_setters;
    sges_.insert(sges_.end(), sges.begin(), sges.end());
  });
}

void Batch::set_inline(std::span<const ibv_data_buf> buffers) {
  ibv_sge whole{.addr = bytes_.size()};
  attempt([&] {
    for (const ibv_data_buf& buffer : buffers) {
      if (buffer.length >
          std::max<size_t>(sizes_.max_inline_data, sizeof(uint64_t)) - whole.length) {
        sim::refuse(EINVAL, "a WR has more bytes inline than the QP's max_inline_data, ",
                    sizes_.max_inline_data);
      }
      const auto* first = static_cast<const std::byte*>(buffer.addr);
      if (qp_.is_checked()) [[unlikely]]
        qp_.note_inline(first, buffer.length);
      bytes_.insert(bytes_.end(), first, first + buffer.length);
      whole.length += buffer.length;
    }
  });
  set_sges({&whole, 1});
  latest().send_flags |= IBV_SEND_INLINE;
}

int Batch::complete() {
  if (!check_open("ibv_wr_complete")) return EINVAL;
  const int error = error_ != 0 || staged_.empty() ? error_ : post();
  abort();
  return error;
}

int Batch::post() {
  if (qp_.is_checked()) check_setters();
  for (Staged& each : staged_) {
    each.wr.next = &each == &staged_.back() ? nullptr : &(&each + 1)->wr;
    each.wr.sg_list = sges_.data() + each.first_sge;
    if ((each.wr.send_flags & IBV_SEND_INLINE) != 0)
      each.wr.sg_list->addr += reinterpret_cast<uint64_t>(bytes_.data());
  }
  return qp_.sends()->post(&staged_.front().wr, nullptr, SendSide::Origin::batch);
}

}  // namespace sv::provider
