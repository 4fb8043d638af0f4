// An event channel's descriptor.
//
// It is one end of a socket pair, which holds a byte for each waiting event. So poll and epoll work
// on it, and peeking at it sleeps just as the kernel's GET_EVENT does: it heeds O_NONBLOCK,
// SA_RESTART and cancellation.
#include <fcntl.h>
#include <sys/socket.h>

#include "provider/cm/acknowledgements.h"
#include "provider/cm/entry.h"
#include "provider/cm/executor.h"
#include "provider/cm/last_reader.h"
#include "provider/cm/teardown_order.h"
#include "provider/kernel/device_file.h"
#include "sim/faults/calls.h"
#include "sim/log/allowances.h"
#include "sim/log/notes.h"
#include "sim/os/error.h"
#include "sim/os/mappings.h"
#include "sim/os/system.h"
#include "sim/service/lifetime.h"

namespace sv::provider {
namespace {

namespace os = sim::os;
using sim::refuse;
using sim::Verb;
using sim::cm::Manager;

constexpr int kLastEvents = 2;  // of an id that is being torn down: DISCONNECTED and TIMEWAIT_EXIT

void explain(sim::Process& process, std::optional<Verb> verb, const sim::Error& error) {
  note(process.fabric(),
       {.kind = sim::NoteKind::refusal,
        .owner = process.id(),
        .injected = error.injected(),
        .with_stack = true},
       sim::concat(verb ? sim::name_in(sim::kVerbNames, *verb) : "rdma_cm", " failed with ",
                   os::describe(error.number()), ": ", error.what()));
}

std::byte* in_program(uint64_t address, size_t size, bool writing) {
  if (!os::is_accessible(address, size, writing)) refuse(EFAULT, "a pointer leads to no memory");
  return reinterpret_cast<std::byte*>(address);
}

bool blocks(int descriptor) { return (os::call(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK) == 0; }

class ChannelFile final : public DeviceFile {
 public:
  ChannelFile(Manager& manager, os::Descriptor far_end, bool is_first)
      : manager_(manager), far_end_(std::move(far_end)), may_be_probe_(is_first) {
    channel_.on_event = [this] {
      // A full socket is readable already.
      const char byte = 0;
      if (os::call(SYS_sendto, far_end_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL, 0, 0) == 1) {
        ++signals_;
      }
    };
  }

  ~ChannelFile() override {
    if (manager_.process().is_inherited()) return;
    const Manager::Turn turn(manager_);
    cm::check_closing(manager_.process(), channel_);
    manager_.close(channel_);
  }

  ssize_t write(int descriptor, std::span<const std::byte> bytes) override {
    // As on Linux, a channel does not serve a forked child.
    const bool is_inherited = manager_.process().is_inherited();
    const std::optional<Verb> verb = cm::verb_of(bytes);
    try {
      if (is_inherited) refuse(EACCES, "the event channel was made before fork(): make a new one");
      const sim::CallSpan span;
      const cm::Command command = cm::decode(bytes);
      if (verb) pass_rules(*verb, command);
      std::optional<cm::Deliveries::Debt> debt;
      for (int tries = 0; !try_command(descriptor, command, tries < kLastEvents, debt); ++tries) {
        if (std::holds_alternative<cm::DestroyId>(command.request)) {
          wait_for_reader("an id was destroyed while another thread was coming for its event");
        } else if (const int error = wait_for_event(descriptor)) {
          return -error;
        }
      }
      if (debt && verb) cm::explain_wait(manager_.process(), *verb, *debt);
      return static_cast<ssize_t>(bytes.size());
    } catch (const sim::Error& error) {
      explain(is_inherited ? *sim::current_process() : manager_.process(), verb, error);
      return -error.number();
    }
  }

  void will_close(int descriptor) override {
    if (manager_.process().is_inherited() || !spares_reader_of(descriptor)) return;
    wait_for_reader("an event channel was closed while another thread was about to read it");
  }

 private:
  class Program final : public cm::Caller {
   public:
    void read(uint64_t address, std::span<std::byte> bytes) override {
      std::copy_n(in_program(address, bytes.size(), false), bytes.size(), bytes.begin());
    }
    void write(uint64_t address, std::span<const std::byte> bytes) override {
      std::ranges::copy(bytes, in_program(address, bytes.size(), true));
    }
    sim::cm::Channel& channel_of(int descriptor) override {
      other = std::dynamic_pointer_cast<ChannelFile>(find_file(descriptor));
      other_descriptor = descriptor;
      if (!other || other->manager_.process().is_inherited()) {
        refuse(EINVAL, "descriptor ", descriptor, " is not an event channel of this process");
      }
      return other->channel_;
    }

    std::shared_ptr<ChannelFile> other;
    int other_descriptor = -1;
  };

  void pass_rules(Verb verb, const cm::Command& command) {
    if (may_be_probe_) {
      const auto* creation = std::get_if<cm::CreateId>(&command.request);
      if (creation == nullptr || creation->space == sim::cm::PortSpace::ib) return;
      may_be_probe_ = false;
    }
    sim::Process& process = manager_.process();
    if (!process.rules().watches(verb)) return;
    sim::Identity party =
        identity_of(process.fabric(), process.id(), process.fabric().first_own_port());
    if (command.id) {
      const Manager::Turn turn(manager_);
      const sim::cm::Id* id = manager_.ids().with_handle(*command.id);
      if (id != nullptr) party = manager_.ids().identity_of(*id);
    }
    pass_call(process, verb, party);
  }

  bool spares_reader_of(int descriptor) const {
    return manager_.process().fabric().config().allows(sim::Allowance::slow_reader) &&
           blocks(descriptor);
  }

  void wait_for_reader(std::string_view race) {
    if (!last_reader_.let_settle()) return;
    sim::Process& process = manager_.process();
    note_rescue(process.fabric(), process.id(), 0, sim::Allowance::slow_reader, race, true);
  }

  // A reader that poll() has woken for an event would block for ever if that were withdrawn.
  bool would_strand_reader(int descriptor, const cm::Command& command) const {
    if (!std::holds_alternative<cm::DestroyId>(command.request) || !command.id) return false;
    const sim::cm::Id* id = manager_.ids().with_handle(*command.id);
    return id != nullptr && !id->unread.empty() && spares_reader_of(descriptor);
  }

  std::optional<cm::Deliveries::Debt> debt_of_leaving(Program& program,
                                                      const cm::Command& command) {
    const auto* const migration = std::get_if<cm::Migrate>(&command.request);
    if (migration == nullptr && !std::holds_alternative<cm::DestroyId>(command.request)) return {};
    if (migration != nullptr) program.channel_of(migration->from_descriptor);
    const sim::cm::Id* id = manager_.ids().with_handle(command.id.value_or(UINT32_MAX));
    if (id == nullptr) return {};
    return (program.other ? program.other->deliveries_ : deliveries_).close(*id);
  }

  bool try_command(int descriptor, const cm::Command& command, bool spares_reader,
                   std::optional<cm::Deliveries::Debt>& debt) {
    const bool reads = std::holds_alternative<cm::GetEvent>(command.request);
    const cm::LastReader::Busy busy(reads ? &last_reader_ : nullptr);
    Program program;  // outlives the turn, as it may hold the last pointer to a channel
    const Manager::Turn turn(manager_);
    if (spares_reader && would_strand_reader(descriptor, command)) return false;
    if (reads && !channel_.events.empty()) {
      deliveries_.add(manager_.process().fabric(), channel_.events.front());
    }
    debt = debt_of_leaving(program, command);
    const bool done = cm::execute(manager_, channel_, program, command);
    drop_spare_signals(descriptor);
    if (program.other) program.other->drop_spare_signals(program.other_descriptor);
    return done;
  }

  void drop_spare_signals(int descriptor) {
    std::array<char, 256> bytes;
    while (signals_ > channel_.events.size()) {
      const size_t spare = std::min(signals_ - channel_.events.size(), bytes.size());
      os::call(SYS_recvfrom, descriptor, bytes.data(), spare, MSG_DONTWAIT, 0, 0);
      signals_ -= spare;
    }
  }

  // Gives 0 once there may be an event, or an errno.
  int wait_for_event(int descriptor) {
    sim::Process& process = manager_.process();
    if (process.has_work()) {
      const cm::LastReader::Busy busy(&last_reader_);
      process.drive();
    }
    auto& blocked_in = process.record().blocked_in;
    uint32_t mark = 1 + static_cast<uint32_t>(Verb::rdma_get_cm_event);
    blocked_in = mark;
    char byte = 0;
    const ssize_t peeked = recv(descriptor, &byte, 1, MSG_PEEK);
    blocked_in.compare_exchange_strong(mark, 0);
    if (peeked <= 0) return peeked < 0 ? errno : EIO;
    // Another thread may have closed it meanwhile, and its number may be another file's.
    return find_file(descriptor).get() == this ? 0 : EBADF;
  }

  Manager& manager_;
  const os::Descriptor far_end_;
  sim::cm::Channel channel_;
  size_t signals_ = 0;  // bytes in the socket; guarded by the manager's turn
  std::atomic<bool> may_be_probe_;
  cm::LastReader last_reader_;
  cm::Deliveries deliveries_;
};

// librdmacm starts by making a channel and an RDMA_PS_IB id of its own, to learn whether AF_IB
// works. Those are not the program's calls, so `call` rules do not count them. A forked child
// inherits both the library's answer and this flag.
std::atomic<bool> has_opened = false;

}  // namespace

int open_cm_channel(int flags) {
  Manager* manager = nullptr;
  try {
    manager = &Manager::current();
    sim::Process& process = manager->process();
    const bool is_first = !has_opened.exchange(true);
    if (!is_first) {
      const sim::CallSpan span;
      pass_call(process, Verb::rdma_create_event_channel,
                identity_of(process.fabric(), process.id(), process.fabric().first_own_port()));
    }
    std::array<int, 2> ends{};
    const long result =
        os::call(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    if (result < 0) refuse(static_cast<int>(-result), "an event channel takes two descriptors");
    os::Descriptor near_end(ends[0]);
    os::Descriptor far_end(ends[1]);
    if ((flags & O_NONBLOCK) != 0) os::call(SYS_fcntl, near_end.get(), F_SETFL, O_NONBLOCK);
    attach_file(near_end.get(),
                std::make_shared<ChannelFile>(*manager, std::move(far_end), is_first));
    return near_end.release();
  } catch (const sim::Error& error) {
    if (manager != nullptr) explain(manager->process(), Verb::rdma_create_event_channel, error);
    return -error.number();
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
}

}  // namespace sv::provider
