#include "sim/net/orphans.h"

#include "sim/device/multicast.h"
#include "sim/fabric/directory.h"
#include "sim/net/router.h"
#include "sim/net/switch_buffer.h"

namespace sv::sim::net {
namespace {

// Leads the encoded packet in a frame.
struct Preamble {
  Endpoint sender;
  hw::Path path;
  hw::Opcode opcode;
  Execution execution;
  uint32_t message_length;
  uint32_t mtu;
};

Preamble preamble_of(const ib::Bytes& frame) {
  Preamble preamble{};
  std::memcpy(static_cast<void*>(&preamble), frame.data(), sizeof preamble);
  return preamble;
}

// A group's packet is left with one member, for all.
ProcessId receiver_of(const Process& sender, const InFlight& request) {
  const Fabric& fabric = sender.fabric();
  const hw::Qpn destination = request.packet.bth.destination;
  if (destination.value() != hw::Qpn::kMulticast) return block_of(fabric, destination).owner;
  ProcessId found;
  if (const MulticastGroup* group = find_group(fabric, request.envelope.path.gid)) {
    for (const MulticastMember member : group->members) {
      if (member.owner && (!found || found == sender.id())) found = member.owner;
    }
  }
  return found;
}

}  // namespace

std::optional<uint32_t> deposit_request(Process& process, const Endpoint& sender,
                                        InFlight& request) {
  const ProcessId receiver = receiver_of(process, request);
  if (!receiver || request.refusal || request.envelope.leaves_host) return std::nullopt;
  const Envelope& envelope = request.envelope;
  const Preamble preamble{sender,
                          envelope.path,
                          envelope.opcode,
                          envelope.execution,
                          envelope.message_length,
                          request.packet.mtu};
  ib::Bytes frame(sizeof preamble);
  std::memcpy(frame.data(), &preamble, sizeof preamble);
  iovec payload{};
  ib::encode(request.with_payload(payload), frame);
  return post_frame(process, Channel::data, receiver, request.due, frame, true);
}

Time Orphans::tend() {
  Collection collected = collect_frames(process_, Channel::data);
  for (ArrivedFrame& frame : collected.frames) {
    if (frame.bytes.size() < sizeof(Preamble)) continue;
    auto& queue = waiting_[preamble_of(frame.bytes).sender.qpn.value()];
    if (queue.size() < Lane::kPackets) queue.push_back({frame.due, std::move(frame.bytes)});
  }
  Time next = collected.next_in_custody;
  for (auto& [sender, queue] : waiting_) {
    for (; !queue.empty() && queue.front().due <= process_.fabric().now(); queue.pop_front())
      deliver(queue.front().frame);
    if (!queue.empty()) next = std::min(next, queue.front().due);
  }
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
  return next;
}

void Orphans::deliver(const ib::Bytes& frame) {
  constexpr int kTries = 100;
  static constexpr iovec kNowhere{nullptr, UINT32_MAX};
  const Preamble preamble = preamble_of(frame);
  iovec payload{};
  std::optional<ib::Packet> request =
      ib::decode(std::span(frame).subspan(sizeof preamble), payload);
  if (!request || request->has(ib::kResponse)) return;
  request->mtu = std::max(preamble.mtu, bytes_of(IBV_MTU_256));
  const Envelope envelope{.path = preamble.path,
                          .source_port = preamble.sender.identity.port,
                          .source = preamble.sender.qpn,
                          .opcode = preamble.opcode,
                          .message_length = preamble.message_length,
                          .careful = true,
                          .execution = preamble.execution,
                          .landing = {&kNowhere, 1}};
  Router router(process_, preamble.sender);
  for (int tries = 0; tries < kTries; ++tries, os::yield()) {
    Reply reply;
    router.deliver(*request, envelope, reply);
    if (!reply.busy) return;
  }
}

}  // namespace sv::sim::net
