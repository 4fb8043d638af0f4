#pragma once

#include "provider/verbs/queues/batch.h"
#include "provider/verbs/queues/qp.h"
#include "provider/verbs/queues/receive_side.h"
#include "provider/verbs/queues/send_side.h"
#include "sim/device/listed_qp.h"

namespace sv::provider {

// An RC, UC or UD QP, or the sending half of XRC.
class QueuePair final : public Qp {
 public:
  struct Parts {
    Use<Pd> pd;
    Use<Cq> send_cq;
    Use<Cq> receive_cq;  // none for XRC
    Use<Srq> srq;
  };
  QueuePair(Context& context, Parts parts, const ibv_qp_init_attr_ex& request,
            const ibv_qp_cap& sizes);
  ~QueuePair() override;
  void check_unused() const override;
  void take_leave() override;
  bool uses(const Object& other) const override;

  void modify(const ibv_qp_attr& attributes, int mask) override;
  void query(ibv_qp_attr& attributes, ibv_qp_init_attr& creation) override;

  void attach_to_group(const ibv_gid& gid, uint16_t lid);
  void detach_from_group(const ibv_gid& gid, uint16_t lid);

  void note_inline(const void* bytes, size_t length) const {
    const auto first = reinterpret_cast<uint64_t>(bytes);
    checks_->process_watch().owned().share({first, first + length});
  }
  // Null unless it is checked, and in a thread domain.
  SingleUser* single_sender() const {
    return is_checked_ && pd_->thread_domain() != nullptr ? &pd_->thread_domain()->sends : nullptr;
  }

  std::unique_ptr<Batch> batch;  // if it was made for the ibv_wr_* calls

 private:
  struct Group {
    ibv_gid gid;
    uint16_t lid;
  };

  // These three need `modifying_`.
  void change(const ibv_qp_attr& attributes, int mask);
  void change_stream(ibv_qp_state to);
  bool start_stream(ibv_qp_attr agreed);
  void withdraw();
  void check_path(const ibv_qp_attr& attributes, int mask);
  void reset(const sim::QpChange& change);
  void save_completions();
  void prepare_way_to_peer();
  std::vector<Group>::iterator find_group(const ibv_gid& gid);

  const Use<Pd> pd_;
  const ibv_qp_cap sizes_;
  const bool signals_all_;
  const LockedMemory locked_;
  std::mutex modifying_;
  sim::ListedQp device_;
  std::atomic<uint32_t> receives_seen_ = 0;
  std::unique_ptr<WorkInFlight> checks_;
  std::optional<SendSide> send_side_;
  std::optional<ReceiveSide> receive_side_;
  std::vector<Group> groups_;
};

}  // namespace sv::provider
