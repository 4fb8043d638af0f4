#include "sender.h"

#include "require.h"

namespace sv::stress {

using namespace fixture;

Sender::Sender(const Shape& shape)
    : shape_(shape),
      buffer_(device_.pd(), shape.length),
      qp_(device_, cq_.get(), shape.type == IBV_QPT_XRC_SEND ? nullptr : cq_.get(),
          {.type = shape.type}),
      message_(Wr::send(0, buffer_.sge(0, 1))) {
  if (shape.opcode != IBV_WR_RDMA_READ) buffer_.store(0, shape.payload());
  ibv_ah_attr route = device_.route();
  way_ = own(ibv_create_ah(device_.pd(), &route));
}

void Sender::connect(const Address& target) {
  const auto aimed = [&](const Wr& wr) {
    if (shape_.type == IBV_QPT_UD) return wr.to(way_.get(), target.qpn, kQkey);
    return shape_.type == IBV_QPT_XRC_SEND ? wr.to_srq(target.srq_number) : wr;
  };
  qp_.connect(target.qpn, kImpatient);
  qp_.post(aimed(message_));
  cq_.success();
  message_ = aimed(shape_.is_atomic() ? Wr::fetch_add(1, buffer_.whole(), target.area, 1)
                                      : Wr(1, shape_.opcode, buffer_.whole(), target.area));
  if (shape_.opcode == IBV_WR_SEND_WITH_INV) message_ = message_.with_invalidate(target.window_key);
}

void Sender::post() {
  ibv_send_wr* bad = nullptr;
  must(ibv_post_send(qp_.get(), message_.get(), &bad), "ibv_post_send");
}

ibv_wc_status Sender::status() const {
  const std::vector<ibv_wc> completions = cq_.collect(1);
  require(!completions.empty(), "the message did not complete");
  const ibv_wc_status status = completions.front().status;
  require(status != IBV_WC_SUCCESS || shape_.is_atomic() ||
              buffer_.bytes(0, shape_.length) == shape_.payload(),
          "the sender's buffer is wrong");
  return status;
}

}  // namespace sv::stress
