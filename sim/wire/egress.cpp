#include "sim/wire/egress.h"

#include "sim/fabric/wire.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/wire/capture.h"

namespace sv::sim::wire {

bool Egress::joins_last(const ib::Flow& flow, size_t size) const {
  if (batch_.empty() || !can_segment_) return false;
  const Datagrams& last = batch_.back();
  return last.flow == flow && size <= last.segment && last.bytes.size() % last.segment == 0 &&
         last.bytes.size() + size <= Datagrams::kMostBytes &&
         last.bytes.size() / last.segment < Datagrams::kMostSegments;
}

void Egress::add(const ib::Packet& packet, const ib::Flow& flow) {
  const size_t size = ib::encoded_size(packet) + ib::kIcrcBytes;
  if (!joins_last(flow, size)) {
    if (batch_.size() == kBatch || used_ + Datagrams::kMostBytes > kBytes) flush();
    batch_.push_back({flow, {&bytes_[used_], 0}, size});
  }
  Datagrams& last = batch_.back();
  const std::span datagram(&bytes_[used_], size);
  ib::Flow numbered = flow;
  numbered.id = static_cast<uint16_t>(last.bytes.size() / last.segment);
  ib::encode(packet, datagram);
  ib::seal(numbered, datagram);
  last.bytes = {last.bytes.data(), last.bytes.size() + size};
  used_ += size;
}

void Egress::flush() {
  if (batch_.empty()) return;
  const auto batch = std::exchange(batch_, {});
  used_ = 0;
  send({batch.data(), batch.size()});
}

void Egress::send(std::span<const Datagrams> batch) {
  const int socket = port_.socket();
  while (!batch.empty()) {
    // Before they go, so that no answer is captured first.
    if (Capture capture(fabric_); capture.is_wanted()) {
      batch[0].for_each([&](const ib::Flow& flow, auto datagram) { capture.add(flow, datagram); });
    }
    const auto next = fabric_.records(Recording::packets) ? batch.first(1) : batch;
    long sent = 0;
    while ((sent = wire::send(socket, next)) == -EINTR) {
    }
    if (sent <= 0) recover(batch[0], static_cast<int>(-sent));
    batch = batch.subspan(std::max(sent, 1L));
  }
}

void Egress::recover(const Datagrams& unsent, int error) {
  // Before Linux 6.11, segmentation needs an interface that computes checksums.
  if (error == EIO && unsent.bytes.size() > unsent.segment) {
    can_segment_ = false;
    return unsent.for_each([&](const ib::Flow&, std::span<std::byte> datagram) {
      ib::seal(unsent.flow, datagram);
      const Datagrams single{unsent.flow, datagram, datagram.size()};
      wire::send(port_.socket(), {&single, 1});
    });
  }
  count(fabric_, kWirePort, Counter::port_xmit_discards);
  note_for_all(fabric_, concat("a packet from ", describe(unsent.flow.source), " to ",
                               describe(unsent.flow.destination), " could not be sent on ",
                               fabric_.config().wire.interface.view(), ": ", os::describe(error)));
}

}  // namespace sv::sim::wire
