#include "provider/verbs/core/context.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>

#include "sim/config/freedoms.h"
#include "sim/log/lives.h"
#include "sim/log/notes.h"
#include "sim/log/sites.h"
#include "sim/log/stack.h"
#include "sim/os/system.h"
#include "sim/service/lifetime.h"

namespace sv::provider {
namespace {

// In a forked child: its destructor would act on what is still the parent's.
void leave_alone(std::shared_ptr<Object> inherited) {
  static auto* const kept = new std::vector<std::shared_ptr<Object>>;
  const std::lock_guard lock(table_mutex());
  kept->push_back(std::move(inherited));
}

void announce_broken_customs(sim::Process& process, const sim::Behaviour& behaviour) {
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    if (freedom.sort != sim::Sort::custom || !(behaviour.*freedom.is_taken)) continue;
    sim::note(process.fabric(), {.kind = sim::NoteKind::hint, .owner = process.id()},
              sim::concat("a failure of this run may rest on ", freedom.key,
                          ", which breaks a custom that adapters keep and do not promise. ",
                          freedom.help));
  }
}

}  // namespace

Context::Context(ibv_context& shown, const std::shared_ptr<sim::Process>& process, uint32_t device)
    : shown_(shown), fabric_(process->fabric()), device_(device) {
  shown.num_comp_vectors = static_cast<int>(config().limits.completion_vectors);
  listen(process);
  announce_broken_customs(*process, config().behaviour);
  if (fabric_.records(sim::Recording::checks)) leaks_.emplace(*process, [this] { return leaks(); });
}

void Context::listen(const std::shared_ptr<sim::Process>& process) {
  const auto [channel, descriptor] = Channel::open(process, device_, Channel::Kind::async);
  if (shown_.async_fd < 0) {
    shown_.async_fd = descriptor;
  } else {
    // The number stays, as the program may have noted it.
    fcntl(descriptor, F_SETFL, fcntl(shown_.async_fd, F_GETFL));
    dup3(descriptor, shown_.async_fd, O_CLOEXEC);
    close(descriptor);
  }
  for (auto& entry : process->record().listeners) {
    sim::Listener nobody{};
    if (!entry.compare_exchange_strong(nobody, {channel->number(), fabric_.slot_of(device_)}))
      continue;
    const auto parents = std::pair(opener_, async_events_);  // let go once the lock is
    const std::lock_guard lock(table_mutex());
    listener_ = &entry;
    async_events_ = channel;
    opener_ = process;
    return;
  }
  sim::refuse(EMFILE, "a process can have ", sim::ProcessRecord::kListeners,
              " devices open at a time");
}

std::shared_ptr<sim::Process> Context::process() {
  auto current = sim::current_process();
  const auto is_ours = [&] {
    const std::lock_guard lock(table_mutex());
    return opener_ == current;
  };
  if (is_ours()) return current;
  const std::lock_guard lock(adopting_);
  if (!is_ours()) listen(current);
  return current;
}

Context::~Context() {
  leaks_.reset();
  if (!opener_->is_inherited()) *listener_ = sim::Listener{};
  std::unique_lock lock(table_mutex());
  listed_.clear();
  auto objects = std::move(objects_);
  lock.unlock();
  while (!objects.empty()) {
    auto youngest = objects.extract(std::prev(objects.end()));
    if (youngest.mapped()->process().is_inherited()) leave_alone(std::move(youngest.mapped()));
  }
}

void Context::require(bool sim::Capabilities::*capability, std::string_view name) const {
  if (config().capabilities.*capability) return;
  sim::refuse(EOPNOTSUPP, "the device's profile or the trace has switched off ", name);
}

static void check_at_most(std::string_view name, uint32_t asked, uint32_t most) {
  if (asked > most) sim::refuse(EINVAL, name, " is ", asked, ", and the device's most is ", most);
}

uint32_t Context::queue_size(std::string_view name, uint32_t asked,
                             uint32_t sim::Limits::*limit) const {
  const uint32_t most = config().limits.*limit;
  sim::note_demand(fabric_, limit, asked);
  check_at_most(name, asked, most);
  const sim::Behaviour& behaviour = config().behaviour;
  if (!behaviour.round_up_queues || asked == 0) return asked;
  const uint32_t spare = behaviour.round_up_spares_a_slot ? 1 : 0;
  return std::min(std::bit_ceil(asked + spare) - spare, most);
}

uint32_t Context::sge_count(std::string_view name, uint32_t asked,
                            uint32_t sim::Limits::*most) const {
  sim::note_demand(fabric_, most, asked);
  if (most == &sim::Limits::max_send_sge)
    sim::note_demand(fabric_, &sim::Limits::max_sge_rd, asked);
  check_at_most(name, asked, config().limits.sges(most));
  return std::max(asked, 1U);
}

const std::shared_ptr<Object>& Context::find(uint32_t handle, const Object* object,
                                             std::string_view kind, int error) const {
  const auto found = objects_.find(handle);
  if (found != objects_.end() && found->second.get() == object) return found->second;
  sim::refuse(error, "handle ", sim::Hex{handle}, " is not that of this ", kind,
              ": it is damaged, was destroyed, or is of another context");
}

void Context::add(const std::shared_ptr<Object>& object, bool is_listed) {
  sim::life(fabric_, object->process().record().life).last_made = fabric_.now();
  const std::lock_guard lock(table_mutex());
  objects_.emplace(object->handle(), object);
  if (is_listed) listed_[object->kind()].emplace(object->handle(), object.get());
}

void Context::refuse_as_busy(const Object& used) const {
  std::vector<std::string_view> kinds;
  for (const auto& [handle, object] : objects_) {
    if (object->uses(used)) kinds.push_back(object->kind());
  }
  sim::refuse(EBUSY, "the ", used.kind(), " is still used by ",
              kinds.empty() ? "a verb in another thread" : list_by_kind(kinds));
}

void Context::destroy(uint32_t handle, const Object* object, std::string_view kind) {
  std::unique_lock lock(table_mutex());
  std::shared_ptr<Object> leaving = find(handle, object, kind, ENOENT);
  const bool is_inherited = leaving->process().is_inherited();
  if (!is_inherited) {
    if (leaving->users != 0) refuse_as_busy(*leaving);
    leaving->check_unused();
  }
  objects_.erase(handle);
  const bool was_listed = listed_[kind].erase(handle) != 0;
  lock.unlock();
  if (is_inherited) return leave_alone(std::move(leaving));
  leaving->take_leave();
  // A caller of all() may still have it, and what it uses must be free when the verb returns.
  while (was_listed && leaving.use_count() > 1) sim::os::yield();
}

// The program may have passed one that it has already destroyed, so it is only compared.
void Context::note_refused_destroy(const Object& object, int error) {
  if (!leaks_) return;
  const sim::os::ErrnoKeeper keeper;
  const sim::Frame site = sim::calling_site_and_callers(fabric_);
  const std::lock_guard lock(table_mutex());
  for (const auto& [handle, kept] : objects_) {
    if (kept.get() == &object) kept->provenance = {kept->provenance.made_at, site, error};
  }
}

std::vector<Leak> Context::leaks() const {
  std::vector<Leak> left;
  const std::lock_guard lock(table_mutex());
  left.reserve(objects_.size());
  for (const auto& [handle, object] : objects_)
    left.push_back({object->kind(), object->provenance});
  return left;
}

}  // namespace sv::provider
