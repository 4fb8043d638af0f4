#include "sim/cm/manager.h"

#include <pthread.h>

#include "sim/faults/actions.h"
#include "sim/os/text.h"
#include "sim/service/lifetime.h"

namespace sv::sim::cm {
namespace {

// Bounds one turn, so that a flood of messages cannot keep the program's own calls out.
constexpr int kMostRounds = 16;

std::mutex making;
Manager* made = nullptr;

}  // namespace

Manager& Manager::current() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&making);
    made = nullptr;
  });
  const std::lock_guard lock(making);
  if (made == nullptr) made = new Manager(current_process());
  return *made;
}

Manager::Manager(std::shared_ptr<Process> process)
    : process_(std::move(process)),
      ids_(process_->fabric(), process_->id()),
      ports_(process_->fabric(), open_region(process_->fabric()), process_->id()),
      transit_(*process_),
      hosts_(ids_, ports_, transit_),
      streams_(*process_),
      addressing_(*process_, ids_, ports_),
      connections_(ids_, hosts_, streams_),
      multicast_(*process_, ids_),
      broadcasts_(process_->fabric(), process_->id()),
      hook_(process_->add_hook([this] { const Turn turn(*this); })) {}

void Manager::listen(Id& id, uint32_t backlog) {
  if (id.state == State::idle) addressing_.bind(id, Endpoint::wildcard(Family::ipv4));
  require(id, {State::bound});
  ports_.listen(id.binding, id.claim);
  id.claim.reusable = false;
  connections_.listen(id, backlog);
}

void Manager::destroy(Id& id) {
  for (const auto event : id.unread) {
    if (event->type == EventType::connect_request) destroy(*ids_.with_handle(event->subject));
  }
  multicast_.leave_all(id);
  connections_.abandon(id);
  ports_.release(id.binding);
  ids_.erase(id);
}

void Manager::close(Channel& channel) {
  for (const uint32_t handle : std::set(channel.handles)) {
    Id* const id = ids_.with_handle(handle);
    if (id != nullptr && !id->is_unseen) destroy(*id);
  }
}

void Manager::settle() noexcept {
  try {
    notice_failed_devices();
    // A dead peer's last messages are in the mailbox by now, and come before the news of its end.
    const std::vector<ProcessId> dead = hosts_.take_dead();
    bool busy = work();
    for (const ProcessId peer : dead) hosts_.mourn(peer);
    busy = busy || !dead.empty();
    for (int round = 0; busy && round < kMostRounds; ++round) busy = work();
    if (busy) process_->fabric().wake(process_->id());
    set_timer();
  } catch (const std::exception&) {
    // Out of memory. A message is lost at worst, which the protocol bears.
  }
}

bool Manager::work() {
  // A rule acts before the next step, and is counted before the program can see what it did.
  broadcasts_.read([this](const Rule& rule, uint32_t device) { return obey(rule, device); });
  close_broken_streams();
  bool busy = transit_.collect();
  const Time now = process_->fabric().now();
  while (const auto message = transit_.take_due(now)) {
    if (is_request(message->kind)) hosts_.watch(message->from.process);
    connections_.receive(*message);
    busy = true;
  }
  while (Id* const id = ids_.take_due(now)) {
    if (!id->has_connection()) {
      addressing_.attempt(*id);
    } else if (!hosts_.puts_off_timeout(*id)) {
      connections_.expire(*id);
    }
    busy = true;
  }
  multicast_.report_due(now);
  return busy;
}

void Manager::close_broken_streams() {
  if (!streams_.take_news()) return;
  ids_.for_each([&](Id& id) {
    const bool has_qp = id.is_stream && id.is_live() && id.state != State::request_received;
    if (has_qp && streams_.is_broken(id)) connections_.lose_qp(id);
  });
}

void Manager::set_timer() {
  const Time next =
      std::min({ids_.next_deadline(), transit_.next_deadline(), multicast_.next_deadline()});
  if (next >= (timers_.empty() ? kNever : *timers_.begin())) return;
  process_->timers().at(next, [this, next] {
    const Turn turn(*this);
    timers_.erase(next);
  });
  timers_.insert(next);
}

bool Manager::obey(const Rule& rule, uint32_t device) {
  if (!is_for_connection_manager(rule.action)) return false;
  bool acted = false;
  ids_.for_each([&](Id& id) {
    if (!id.has_device || id.state == State::removed) return;
    const auto& types = rule.match.qp_types;
    const bool is_picked = rule.on == Point::time
                               ? picks(rule.match.party, ids_.identity_of(id)) &&
                                     (types.none() || types[id.qp_type % types.size()])
                               : id.route.local.port.device == device;
    if (!is_picked || (rule.action == Action::disconnect && id.state != State::established)) return;
    acted = true;
    const std::string reason = injected_by(rule).text;
    if (rule.action == Action::disconnect) {
      connections_.sever(id);
    } else if (static_cast<EventType>(rule.cm_event) == EventType::device_removal) {
      remove_device_of(id, reason);
    } else {
      ids_.report_failure(id, {.type = EventType::addr_change}, reason, true);
    }
  });
  return acted;
}

void Manager::notice_failed_devices() {
  const Fabric& fabric = process_->fabric();
  failures_.for_each_new([&](uint32_t device) {
    ids_.for_each([&](Id& id) {
      if (!id.has_device || id.state == State::removed || id.route.local.port.device != device)
        return;
      remove_device_of(id, concat(fabric.device(device).name.view(), " has failed"));
    });
  });
}

// The id stays, good only for destroying.
void Manager::remove_device_of(Id& id, std::string_view reason) {
  ids_.report_failure(id, {.type = EventType::device_removal}, reason, true);
  connections_.abandon(id);
  ports_.release(id.binding);
  id.state = State::removed;
}

}  // namespace sv::sim::cm
