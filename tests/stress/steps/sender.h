// The side that sends the message of a Shape.
#pragma once

#include "fixture/qp.h"
#include "shape.h"

namespace sv::stress {

class Sender {
 public:
  explicit Sender(const Shape& shape);

  uint32_t number() const { return qp_.number(); }
  // Also sends one byte, which gets both sides past all that happens only once.
  void connect(const Address& target);
  void post();
  ibv_wc_status status() const;

 private:
  const Shape shape_;
  fixture::Device device_;
  fixture::Cq cq_{device_};
  fixture::Buffer buffer_;
  fixture::Handle<ibv_ah> way_;
  fixture::Qp qp_;
  fixture::Wr message_;
};

}  // namespace sv::stress
