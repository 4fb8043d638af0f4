#include "sim/cm/registry.h"

#include "sim/log/allowances.h"
#include "sim/log/event_log.h"
#include "sim/log/notes.h"
#include "sim/os/error.h"

namespace sv::sim::cm {
namespace {

constexpr uint32_t kMaxIds = 1U << 20;

}  // namespace

Identity Registry::identity_of(const Id& id) const {
  if (!id.has_connection()) {
    return sim::identity_of(fabric_, self_,
                            id.has_device ? id.route.local.port : fabric_.first_own_port());
  }
  Identity identity = id.self.identity;
  identity.peer = id.route.remote.port;
  return identity;
}

Id& Registry::create(Channel& channel, PortSpace space, uint8_t qp_type) {
  if (free_handles_.empty()) {
    if (ids_.size() == kMaxIds) refuse(ENOMEM, "a process can have ", kMaxIds, " ids at most");
    free_handles_.push_back(static_cast<uint32_t>(ids_.size()));
    ids_.emplace_back();
  }
  const uint32_t handle = free_handles_.back();
  ids_[handle] = std::make_unique<Id>();
  free_handles_.pop_back();

  Id& id = *ids_[handle];
  id.handle = handle;
  id.serial = ++created_ * kMaxIds + handle;
  id.channel = &channel;
  id.space = space;
  id.qp_type = qp_type;
  channel.handles.insert(handle);
  return id;
}

void Registry::erase(Id& id) {
  withdraw(id, [](const IdEvent&) { return true; });
  set_deadline(id, kNever);
  id.channel->handles.erase(id.handle);
  free_handles_.push_back(id.handle);
  ids_[id.handle].reset();
}

void Registry::move(Id& id, Channel& channel) {
  Channel& old = *std::exchange(id.channel, &channel);
  channel.handles.insert(old.handles.extract(id.handle));
  for (const auto event : id.unread) {
    channel.events.splice(channel.events.end(), old.events, event);
    if (event->type == EventType::connect_request) move(*with_handle(event->subject), channel);
    channel.on_event();
  }
}

Id* Registry::with_handle(uint32_t handle) const {
  return handle < ids_.size() ? ids_[handle].get() : nullptr;
}

Id* Registry::with_serial(uint64_t serial) const {
  Id* id = with_handle(serial % kMaxIds);
  return id != nullptr && id->serial == serial ? id : nullptr;
}

void Registry::for_each(const std::function<void(Id&)>& visit) const {
  for (uint32_t handle = 0; handle < ids_.size(); ++handle) {
    if (Id* id = with_handle(handle)) visit(*id);
  }
}

void Registry::report(Id& id, const IdEvent& event) {
  if (id.passive && id.uid == 0) return;
  const Identity identity = identity_of(id);
  log_event(fabric_, {.kind = EventKind::cm_event,
                      .code = static_cast<uint8_t>(event.type),
                      .subject = {identity.process, identity.qp},
                      .peer = {id.peer.identity.process, id.peer.identity.qp},
                      .qpn = id.self.qpn,
                      .peer_qpn = id.peer.qpn,
                      .port = identity.port,
                      .peer_port = id.route.remote.port});
  auto& events = id.channel->events;
  id.unread.push_back(events.insert(events.end(), event));
  events.back().id = &id;
  id.channel->on_event();
}

void Registry::report_failure(Id& id, const IdEvent& event, std::string_view reason,
                              bool injected) {
  note(fabric_, {.owner = self_, .qp = id.self.identity.qp, .injected = injected},
       concat("RDMA_CM_EVENT_", name_of(event.type), ": ", reason));
  report(id, event);
}

void Registry::note_if_hasty(const Id& id, std::string_view call, EventType awaited) {
  if (!id.resolved_in_call || std::ranges::count(id.unread, awaited, &IdEvent::type) == 0) return;
  note_rescue(fabric_, self_, 0, Allowance::instant_resolution,
              concat(call, " was called before RDMA_CM_EVENT_", name_of(awaited), " had been read"),
              true);
}

void Registry::withdraw(Id& id, const std::function<bool(const IdEvent&)>& which) {
  std::erase_if(id.unread, [&](auto event) {
    if (!which(*event)) return false;
    id.channel->events.erase(event);
    return true;
  });
}

void Registry::consume(Channel& channel) {
  const IdEvent& event = channel.events.front();
  Id& id = *event.id;
  ++id.events_reported;
  if (event.type == EventType::connect_request) {
    ++id.backlog;
    with_handle(event.subject)->is_unseen = false;
  }
  for (Membership& membership : id.memberships) {
    if (event.is_of_membership(membership.handle)) ++membership.events_reported;
  }
  id.unread.erase(id.unread.begin());
  channel.events.pop_front();
}

void Registry::set_deadline(Id& id, Time deadline) {
  deadlines_.erase({id.deadline, id.handle});
  id.deadline = deadline;
  if (deadline != kNever) deadlines_.emplace(deadline, id.handle);
}

Id* Registry::take_due(Time now) {
  if (next_deadline() > now) return nullptr;
  Id* id = with_handle(deadlines_.begin()->second);
  set_deadline(*id, kNever);
  return id;
}

}  // namespace sv::sim::cm
