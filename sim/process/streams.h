// The iWARP QPs of a process, by which its connection manager can take them to RTS.
#pragma once

#include <infiniband/verbs.h>

#include <functional>
#include <map>
#include <mutex>

#include "hardware/formats.h"

namespace sv::sim {

class Streams {
 public:
  // Takes all of a connection's attributes. False if the QP is in no state to.
  using Start = std::function<bool(const ibv_qp_attr&)>;

  void add(hw::Qpn qpn, Start start) {
    const std::lock_guard lock(mutex_);
    starts_[qpn.value()] = std::move(start);
  }
  // Its Start is not running afterwards.
  void remove(hw::Qpn qpn) {
    const std::lock_guard lock(mutex_);
    starts_.erase(qpn.value());
  }
  bool start(hw::Qpn qpn, const ibv_qp_attr& agreed) {
    const std::lock_guard lock(mutex_);
    const auto found = starts_.find(qpn.value());
    return found != starts_.end() && found->second(agreed);
  }

 private:
  std::mutex mutex_;
  std::map<uint32_t, Start> starts_;
};

}  // namespace sv::sim
