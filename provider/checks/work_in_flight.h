// The checks on one QP's send WRs, from their post until the program can know that they are done.
#pragma once

#include <boost/container/small_vector.hpp>
#include <deque>

#include "provider/checks/buffer.h"
#include "provider/checks/process_watch.h"
#include "shadow/work_queue.h"
#include "sim/fabric/contexts.h"

namespace sv::provider {

class WorkInFlight final : public QueueWatch {
 public:
  WorkInFlight(std::shared_ptr<ProcessWatch> watch, const sim::QpContext& qp)
      : QueueWatch(std::move(watch)), qp_(qp) {}
  ~WorkInFlight() override { reset(); }

  // The device does nothing on the queue while this is held. The next three are called under it.
  void set_posting_lock(std::mutex& posting) { posting_ = &posting; }
  void note_post(const ibv_send_wr& wr, const hw::SendWqe& wqe, hw::WqeOffset offset,
                 sim::Frame site);
  void note_doorbell(uint32_t count);
  void note_full_queue();

  // Of either of the QP's queues.
  void note_completion(const shadow::Completion& completion);
  // The QP has been moved to ERR, and then to RESET.
  void note_error();
  void reset();

  void check_not_using(const Departure& departure) override;
  bool look() override;

 private:
  struct Piece {
    ibv_sge sge;
    sim::Range range;  // empty unless it is ordinary memory
    std::optional<Snapshot> snapshot;
  };
  struct Work {
    hw::WqeOffset offset;
    hw::Opcode opcode;
    bool signaled;
    bool awaits_device = false;  // a READ or atomic whose snapshots are from before its result
    uint32_t address_handle = 0;
    uint64_t wr_id;
    sim::Frame site;
    hw::Key remote_key;
    sim::Range remote;
    boost::container::small_vector<Piece, 1> pieces;
    std::unique_ptr<Change> change;

    std::string name() const;
  };

  bool has_finished(const Work& work) const;
  bool is_answered(const Work& work) const;
  bool is_scheduled() const;
  Buffer buffer_of(const Piece& piece) const { return {process_, qp_.pd, piece.sge}; }
  void check_can_drain();
  void check_request(const Work& work, const hw::SendWqe& wqe);
  void check_fenced(const Work& work, bool is_fenced);
  void take_pieces(Work& work, const hw::SendWqe& wqe);
  void watch_result(Work& work);
  void find_change(Work& work) const;
  void retire(Work& work, bool has_succeeded);
  void check_source(const Work& work, const Piece& piece);

  const sim::QpContext& qp_;
  std::mutex* posting_ = nullptr;
  std::mutex mutex_;
  std::deque<Work> work_;
  std::vector<const Work*> fetches_;  // in `work_`: those that a new WR could overtake
  hw::WqeOffset answered_;            // all before it had finished when a receive last completed
  bool has_answer_ = false;
  uint32_t unsignaled_run_ = 0;
  bool has_posted_ = false;
  bool has_new_fetch_ = false;  // under the posting lock
  bool wants_look_ = false;
  bool has_noted_sharing_ = false;
  bool has_noted_flag_ = false;
};

}  // namespace sv::provider
