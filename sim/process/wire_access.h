// What the layers below sim/wire need of it.
#pragma once

#include <memory>

#include "sim/ib/network_headers.h"

namespace sv::sim {

// A QP's completer, whose responses come later and on any thread.
class ResponseTaker {
 public:
  // The payload is copied. act() follows, once for all that came together.
  virtual void take(const ib::Packet& response) = 0;
  virtual void act() = 0;

 protected:
  ~ResponseTaker() = default;
};

class WireAccess {
 public:
  // The packet leaves by the next flush() at the latest.
  virtual void send(const ib::Packet& request, const ib::Flow& flow) = 0;
  virtual void flush() = 0;
  virtual void expect_responses(hw::Qpn qpn, std::weak_ptr<ResponseTaker> taker) = 0;
  // For a thread that polls, and holds no QP's lock: takes in what has come.
  virtual void poll() = 0;

 protected:
  ~WireAccess() = default;
};

}  // namespace sv::sim
