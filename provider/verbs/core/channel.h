// The reading end of a completion channel, or of a context's async events.
#pragma once

#include <map>
#include <memory>

#include "provider/checks/waits.h"
#include "provider/kernel/device_file.h"
#include "sim/process/events.h"
#include "sim/process/process.h"

namespace sv::provider {

class EventSource;

class Channel final : public DeviceFile {
 public:
  enum class Kind : uint8_t { completion, async };

  struct Opened {
    std::shared_ptr<Channel> channel;
    int descriptor;  // the program's
  };
  static Opened open(const std::shared_ptr<sim::Process>& process, uint32_t device, Kind kind);

  Channel(std::shared_ptr<sim::Process> process, uint32_t device, Kind kind);
  ~Channel() override;

  uint32_t number() const { return number_; }
  Kind kind() const { return kind_; }
  bool is_inherited() const { return process_->is_inherited(); }

  ssize_t read(int descriptor, std::span<std::byte> buffer) override;
  std::vector<ArmingHistory> histories() const;

 private:
  friend class EventSource;

  const sim::SharedFolder& folder() const { return process_->fabric().shared_folder(); }
  std::string name() const { return sim::channel_name(process_->id(), number_); }
  // False if the event's object has gone.
  bool deliver(const sim::EventRecord& record, std::span<std::byte> buffer);
  bool is_of_port(const sim::EventRecord& record) const;
  void withdraw(uint32_t handle) const;

  const std::shared_ptr<sim::Process> process_;
  const uint32_t device_;
  const Kind kind_;
  const uint32_t number_;
  std::map<uint32_t, EventSource*> sources_;  // by handle, under table_mutex()
};

// An object's tie to a channel.
class EventSource {
 public:
  // With no channel its events go nowhere. `element` is the pointer that the program is to get.
  EventSource(std::shared_ptr<Channel> channel, uint32_t handle, void* element,
              const ArmingWatch* arming = nullptr);
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() { close(); }

  sim::EventTarget target() const { return {channel_ ? channel_->number() : 0, handle_}; }
  uint32_t delivered() const { return delivered_; }

  // No event is delivered after the first. The second then takes back those that are unread, as
  // the kernel does, so that they wake nobody.
  void close();
  void withdraw() const;

 private:
  friend class Channel;

  const std::shared_ptr<Channel> channel_;
  const uint32_t handle_;
  void* const element_;
  const ArmingWatch* const arming_;
  std::atomic<uint32_t> delivered_ = 0;
};

}  // namespace sv::provider
