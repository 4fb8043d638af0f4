// All that the connection protocol can reach beyond its own ids.
#pragma once

#include "sim/cm/id.h"

namespace sv::sim::cm {

class Network {
 public:
  // Sets the id's `silence`. A request goes to whoever listens at its destination, who becomes the
  // id's `peer`.
  virtual void send(Id& id, const Message& message) = 0;
  // For a message that no id has taken.
  virtual void answer(const Message& message) = 0;

 protected:
  ~Network() = default;
};

// On iWARP it is the kernel that moves an id's QP, and never the program.
class StreamQps {
 public:
  // Refuses unless that is a QP of the id's device which has no connection.
  virtual void require_idle(const Id& id, hw::Qpn qpn) = 0;
  // To RTS, with what has been agreed. False if the QP has gone or failed.
  virtual bool start(const Id& id) = 0;
  // The side that connected has its reply, and so can be sent to.
  virtual void confirm(const Id& id) = 0;
  virtual void stop(const Id& id) = 0;

 protected:
  ~StreamQps() = default;
};

}  // namespace sv::sim::cm
