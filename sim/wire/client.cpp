#include "sim/wire/client.h"

#include <fcntl.h>

#include "sim/fabric/reaper.h"
#include "sim/fabric/wire.h"
#include "sim/os/descriptor_passing.h"
#include "sim/os/error.h"

namespace sv::sim::wire {
namespace {

std::string mailbox_of(ProcessId process) { return channel_prefix(process) + "wire"; }

os::Descriptor ask_for_socket(const Process& process) {
  constexpr int kTries = 50;
  const Fabric& fabric = process.fabric();
  const os::Descriptor mailbox =
      os::listen_for_descriptor(fabric.shared_folder().open(".", O_PATH), mailbox_of(process.id()));
  const ProcessId owner = port_owner(fabric);
  for (int tries = 0; tries < kTries && mailbox && fabric.is_alive(owner); ++tries) {
    process.record().wants_socket = true;
    fabric.wake(owner);
    if (os::Descriptor socket = os::receive_descriptor(mailbox.get(), Process::kTick))
      return os::move_out_of_the_way(std::move(socket));
  }
  return {};
}

}  // namespace

Client::Client(Process& process)
    : process_(process),
      responses_(process),
      egress_(process.fabric(), *this),
      receiver_(process, *this, [this] { responses_.hand_over(); }) {
  if (socket() < 0) {
    refuse(ENODEV, "the process that owns the port on ",
           process.fabric().config().wire.interface.view(), " has ended or does not answer");
  }
  process.set_wire(this);
}

int Client::socket() {
  const std::lock_guard lock(socket_mutex_);
  if (!socket_ || !socket_->is_intact()) socket_.emplace(ask_for_socket(process_));
  return socket_->get();
}

void Client::send(const ib::Packet& request, const ib::Flow& flow) {
  const std::lock_guard lock(sending_);
  if (egress_.is_empty()) await_owed_acks(process_.fabric());
  egress_.add(request, flow);
}

void Client::flush() {
  const std::lock_guard lock(sending_);
  egress_.flush();
}

void Client::poll() {
  responses_.hand_over();
  const std::unique_lock lock(receiving_, std::try_to_lock);
  if (!lock || receiver_.requests().has_rules()) return;
  receiver_.take_turn();
  process_.fabric().header().wire.polled_at.store(os::monotonic_time(), std::memory_order_relaxed);
}

void hand_out_socket(const Fabric& fabric, const os::Descriptor& socket) {
  fabric.for_each_process([&](ProcessId id) {
    if (fabric.process(id).wants_socket.exchange(false))
      os::send_descriptor(fabric.shared_folder().open(".", O_PATH), mailbox_of(id), socket);
  });
}

}  // namespace sv::sim::wire
