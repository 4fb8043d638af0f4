#include "provider/verbs/core/channel.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "provider/verbs/core/guard.h"

namespace sv::provider {
namespace {

namespace os = sim::os;

uint32_t next_number() {
  constexpr uint32_t kMost = (1U << 24) - 1;  // what a sim::Listener holds
  static std::atomic<uint32_t> count;
  return count++ % kMost + 1;
}

// For `status`, and for the report on a stuck run.
class Blocked {
 public:
  Blocked(sim::Process& process, sim::Verb verb) : mark_(process.record().blocked_in) {
    mark_ = static_cast<uint32_t>(verb) + 1;
  }
  ~Blocked() { mark_ = 0; }

 private:
  std::atomic<uint32_t>& mark_;
};

}  // namespace

Channel::Channel(std::shared_ptr<sim::Process> process, uint32_t device, Kind kind)
    : process_(std::move(process)), device_(device), kind_(kind), number_(next_number()) {}

Channel::~Channel() {
  if (!is_inherited()) folder().remove(name());
}

Channel::Opened Channel::open(const std::shared_ptr<sim::Process>& process, uint32_t device,
                              Kind kind) {
  auto channel = std::make_shared<Channel>(process, device, kind);
  const sim::SharedFolder& folder = channel->folder();
  const long made = folder.make(channel->name(), S_IFIFO);
  // Open for writing too, so that it never reads as ended.
  os::Descriptor file = made == 0 ? folder.open(channel->name(), O_RDWR) : os::Descriptor(made);
  if (!file) {
    sim::refuse(file.error() == ENOSPC ? ENOMEM : file.error(), "cannot make an event channel in ",
                folder.path(), ": ", os::describe(file.error()));
  }
  attach_file(file.get(), channel);
  return {std::move(channel), file.release()};
}

ssize_t Channel::read(int descriptor, std::span<std::byte> buffer) {
  const bool is_async = kind_ == Kind::async;
  const size_t size =
      is_async ? sizeof(ib_uverbs_async_event_desc) : sizeof(ib_uverbs_comp_event_desc);
  if (buffer.size() < size) return -EINVAL;
  const sim::Verb verb = is_async ? sim::Verb::ibv_get_async_event : sim::Verb::ibv_get_cq_event;
  std::optional<Blocked> blocked;
  std::optional<WaitWatch> watch;
  if (!is_inherited()) {
    if (!process_->fabric().is_plain()) {
      if (const int error = guarded(device_, verb, [](const auto&) {})) return -error;
    }
    if (process_->has_work()) process_->drive();
    blocked.emplace(*process_, verb);
    if (!is_async && process_->fabric().records(sim::Recording::checks)) {
      watch.emplace(*process_, descriptor, [this] { return histories(); });
    }
  }
  sim::EventRecord record{};
  do {
    const ssize_t got = ::read(descriptor, &record, sizeof record);
    if (got != sizeof record) return got < 0 ? -errno : -EIO;
  } while (!deliver(record, buffer));
  return static_cast<ssize_t>(size);
}

bool Channel::is_of_port(const sim::EventRecord& record) const {
  return kind_ == Kind::async && sim::is_port_event(static_cast<ibv_event_type>(record.type));
}

bool Channel::deliver(const sim::EventRecord& record, std::span<std::byte> buffer) {
  uint64_t element = record.handle;
  if (!is_of_port(record)) {
    const std::lock_guard lock(table_mutex());
    const auto source = sources_.find(record.handle);
    if (source == sources_.end()) return false;
    ++source->second->delivered_;
    element = reinterpret_cast<uint64_t>(source->second->element_);
  }
  const ib_uverbs_async_event_desc event{.element = element, .event_type = record.type};
  std::memcpy(buffer.data(), &event, kind_ == Kind::async ? sizeof event : sizeof element);
  return true;
}

void Channel::withdraw(uint32_t handle) const {
  const os::Descriptor fifo = folder().open(name(), O_RDWR | O_NONBLOCK);
  int unread = 0;
  os::call(SYS_ioctl, fifo.get(), FIONREAD, &unread);
  std::vector<sim::EventRecord> records(unread / sizeof(sim::EventRecord));
  const long got =
      os::call(SYS_read, fifo.get(), records.data(), records.size() * sizeof records[0]);
  records.resize(std::max(got, 0L) / sizeof records[0]);
  std::erase_if(records, [&](const sim::EventRecord& record) {
    return record.handle == handle && !is_of_port(record);
  });
  os::call(SYS_write, fifo.get(), records.data(), records.size() * sizeof records[0]);
}

std::vector<ArmingHistory> Channel::histories() const {
  std::vector<ArmingHistory> found;
  const std::lock_guard lock(table_mutex());
  found.reserve(sources_.size());
  for (const auto& [handle, source] : sources_)
    found.push_back(source->arming_->history(source->delivered_));
  return found;
}

EventSource::EventSource(std::shared_ptr<Channel> channel, uint32_t handle, void* element,
                         const ArmingWatch* arming)
    : channel_(std::move(channel)), handle_(handle), element_(element), arming_(arming) {
  if (!channel_) return;
  const std::lock_guard lock(table_mutex());
  channel_->sources_.emplace(handle, this);
}

void EventSource::close() {
  if (!channel_) return;
  const std::lock_guard lock(table_mutex());
  channel_->sources_.erase(handle_);
}

void EventSource::withdraw() const {
  if (channel_ && !channel_->is_inherited()) channel_->withdraw(handle_);
}

}  // namespace sv::provider
