// The iWARP QPs of this process, as its connection manager moves and watches them.
#pragma once

#include "sim/cm/surroundings.h"
#include "sim/process/process.h"

namespace sv::sim::cm {

class OwnStreams final : public StreamQps {
 public:
  explicit OwnStreams(Process& process) : process_(process) {}

  void require_idle(const Id& id, hw::Qpn qpn) override;
  bool start(const Id& id) override;
  void confirm(const Id& id) override;
  void stop(const Id& id) override;

  // Whether any has failed, been reset or been destroyed since the last call.
  bool take_news() { return process_.record().has_broken_stream.exchange(false); }
  bool is_broken(const Id& id);

 private:
  // False if the id's QP has gone.
  bool with_qp(const Id& id, const std::function<void(QpContext&)>& use);

  Process& process_;
};

}  // namespace sv::sim::cm
