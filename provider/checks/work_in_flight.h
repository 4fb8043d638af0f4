// The checks on one QP's send WRs, from their post until the program can know that they are done.
#pragma once

#include <boost/container/small_vector.hpp>
#include <deque>
#include <mutex>

#include "shadow/work_queue.h"
#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::provider {

class WorkInFlight {
 public:
  WorkInFlight(sim::Process& process, const sim::QpContext& qp) : process_(process), qp_(qp) {}

  void note_post(const hw::SendWqe& wqe, hw::WqeOffset offset, sim::Frame site);
  void note_full_queue();
  // Of either of the QP's queues.
  void note_completion(const shadow::Completion& completion);
  void reset();

  // The region is being deregistered.
  void check_not_using(hw::Key key, sim::Frame registered_at, bool has_receive);

 private:
  struct Work {
    hw::WqeOffset offset;
    hw::Opcode opcode;
    bool signaled;
    uint64_t wr_id;
    sim::Frame site;
    boost::container::small_vector<ibv_sge, 1> sges;
    std::optional<uint64_t> digest;  // of the bytes that the device is to read
  };

  std::optional<uint64_t> digest_of(const Work& work) const;
  bool has_finished(const Work& work) const;
  void check_can_drain();
  void check_unchanged(const Work& work);

  sim::Process& process_;
  const sim::QpContext& qp_;
  std::mutex mutex_;
  std::deque<Work> work_;
  uint32_t unsignaled_run_ = 0;
  bool has_posted_ = false;
};

}  // namespace sv::provider
