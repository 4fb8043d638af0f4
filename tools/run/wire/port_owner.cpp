#include "tools/run/wire/port_owner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include <thread>

#include "sim/cm/gsi.h"
#include "sim/fabric/wire.h"
#include "sim/os/error.h"
#include "sim/process/registration.h"
#include "sim/wire/client.h"
#include "tools/run/fabrics/store.h"
#include "tools/run/process/daemon.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;
namespace os = sim::os;
using sim::Time;

// The owner of a fabric that has just gone may have the port for a tick more.
os::Descriptor take_port(const sim::WireConfig& wire) {
  for (const Time give_up = os::monotonic_time() + 3 * sim::Process::kTick;; os::sleep_for(10ms)) {
    try {
      return sim::wire::open_port(wire);
    } catch (const sim::Error& error) {
      if (error.number() != EADDRINUSE || os::monotonic_time() > give_up) throw;
    }
  }
}

uint64_t identity_of_file(const sim::Fabric& fabric) {
  return os::identity_of(os::open(fabric.file(), O_PATH).get());
}

class PortOwner final : sim::wire::Port {
 public:
  explicit PortOwner(sim::Fabric& fabric)
      : fabric_(fabric),
        socket_(take_port(fabric.config().wire)),
        process_(fabric, register_port_owner(fabric)),
        gsi_(process_, *this) {}

  void run() {
    prctl(PR_SET_TIMERSLACK, 1000, 0, 0, 0);
    std::thread receiving(&PortOwner::receive, this);
    serve();
    is_ending_ = true;
    shutdown(socket_.get(), SHUT_RD);
    receiving.join();
    gsi_.work(sim::kNever - 1ns);
    gsi_.tidy();
  }

 private:
  int socket() override { return socket_.get(); }

  // Until the fabric is removed.
  void serve() {
    const std::atomic<uint32_t>& wakeups = process_.record().wakeups;
    for (Time next_tick{}; identity_of_file(fabric_) == file_;) {
      const uint32_t seen = wakeups;
      Time next = next_tick;
      try {
        sim::wire::hand_out_socket(fabric_, socket_);
        process_.timers().run_due();
        if (fabric_.now() >= next_tick) {
          next = next_tick = fabric_.now() + sim::Process::kTick;
          tidy();
        }
        next = process_.timers().plan_sleep(std::min(next, gsi_.work(fabric_.now())));
      } catch (const std::exception&) {
        // Out of memory, or the fabric is going. A MAD is lost at worst.
      }
      os::wait_on(wakeups, seen, next - fabric_.now());
    }
  }

  void tidy() {
    constexpr int kTicksPerSweep = 10;
    gsi_.tidy();
    process_.peers().forget_unused();
    sim::net::trim_frames(process_);
    // While they can still answer, should the way to their memory need that.
    fabric_.for_each_process([&](sim::ProcessId id) {
      if (const sim::PeerAccess access(process_, id); access) process_.peers().prepare(access);
    });
    // A run that is killed removes nothing.
    if (++ticks_ % kTicksPerSweep == 0) remove_abandoned_fabrics();
  }

  // A thread of the program that polls takes packets sooner than we could be woken for them, so
  // then we only look now and again. If we find some, it has other work, and we stay attentive.
  void receive() {
    constexpr auto kPolling = 50us;
    constexpr auto kNap = 500us;
    constexpr auto kAttention = 20ms;
    using Turn = sim::wire::Receiver::Turn;
    sim::wire::Receiver receiver(process_, *this, {});
    const auto is_polled = [&] {
      return os::monotonic_time() - fabric_.header().wire.polled_at.load() < kPolling;
    };
    for (Time attentive_until{}; !is_ending_;) {
      try {
        const Time held_until = receiver.requests().release();
        receiver.finish();
        const bool naps = is_polled() && os::monotonic_time() > attentive_until;
        naps ? os::sleep_for(kNap) : await_packets(held_until);
        if (naps && is_polled()) continue;
        const Turn turn = receiver.take_turn();
        if (turn == Turn::worked && naps) attentive_until = os::monotonic_time() + kAttention;
        if (turn == Turn::refused) os::sleep_for(kPolling / 2);
      } catch (const std::exception&) {
        // Out of memory: the packets are lost.
      }
    }
  }

  void await_packets(Time latest) const {
    pollfd readable{socket_.get(), POLLIN};
    const timespec limit{
        0, std::clamp<sim::Duration>(latest - fabric_.now(), 0ns, sim::Process::kTick).count()};
    ppoll(&readable, 1, latest == sim::kNever ? nullptr : &limit, nullptr);
  }

  sim::Fabric& fabric_;
  const uint64_t file_ = identity_of_file(fabric_);
  const os::Descriptor socket_;
  sim::Process process_;
  sim::cm::Gsi gsi_;
  uint32_t ticks_ = 0;
  std::atomic<bool> is_ending_ = false;
};

}  // namespace

void start_port_owner(sim::Fabric& fabric) {
  if (!fabric.has_wire() || fabric.is_alive(port_owner(fabric))) return;
  start_daemon("shadowverbs-udp", [&](const auto& ready) {
    PortOwner owner(fabric);
    ready();
    owner.run();
  });
}

void await_port_owner(const sim::Fabric& fabric) {
  const sim::ProcessId owner = port_owner(fabric);
  if (!owner || access(fabric.file().c_str(), F_OK) == 0) return;
  fabric.wake(owner);
  for (const Time give_up = os::monotonic_time() + 1s;
       fabric.is_alive(owner) && os::monotonic_time() < give_up;) {
    os::sleep_for(200us);
  }
}

}  // namespace sv::tools
