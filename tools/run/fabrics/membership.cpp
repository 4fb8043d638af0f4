#include "tools/run/fabrics/membership.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "sim/fabric/host_files.h"
#include "sim/faults/rulebook.h"
#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "sim/sysfs/tree.h"
#include "tools/cli/error.h"
#include "tools/run/fabrics/own_umask.h"
#include "tools/run/fabrics/survivors.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/wire/port_owner.h"
#include "tools/run/wire/wiring.h"

namespace sv::tools {
namespace {

using Mode = FileLock::Mode;
using sim::concat;

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void touch(const std::string& path) {
  const sim::os::Descriptor file = sim::os::open(path, O_WRONLY | O_CREAT);
  if (!file) throw system_error("cannot make " + path, file.error());
}

// What a run says of one host holds for each, if the fabric has hosts and the run does not.
sim::FabricConfig as_one_of(const sim::FabricConfig& present, sim::FabricConfig wanted) {
  if (!wanted.hosts.empty() || present.hosts.empty()) return wanted;
  const std::vector<sim::DeviceConfig> each = std::exchange(wanted.devices, {});
  for (const sim::HostConfig& host : present.hosts) add_host(wanted, host.name.view(), each);
  return wanted;
}

bool has_same_devices(const sim::FabricConfig& one, const sim::FabricConfig& other) {
  return one.devices == other.devices && one.hosts == other.hosts;
}

std::string describe_devices(const sim::FabricConfig& config) {
  std::string text;
  for (const sim::DeviceConfig& device : config.devices) {
    if (device.placement.host != 0) break;
    text += concat(text.empty() ? "" : ", ", device.name.view(), " (", device.profile.view(), ")");
  }
  return config.hosts.empty() ? text
                              : concat(text, " on ", sim::counted(config.hosts.size(), "host"));
}

// Likewise a rule that names a device means that of each host.
sim::Rule for_each_host(sim::Rule rule, const sim::Fabric& fabric) {
  for (sim::Party* party : {&rule.match.party, &rule.from, &rule.to}) {
    for (auto* devices : {&party->devices, &party->peer_devices}) {
      const auto slots = *devices;
      for (uint32_t index = 0; index < fabric.config().device_count(); ++index)
        (*devices)[index] = slots[fabric.slot_of(index)];
    }
  }
  return rule;
}

void check_agreement(const std::string& name, const sim::FabricConfig& present,
                     const sim::FabricConfig& wanted, bool insists_on_devices) {
  if (!wanted.wire.interface.empty() && wanted.wire != present.wire) {
    throw Error(concat("fabric '", name,
                       "' is in use with another --wire or --wire-peers: all runs on one interface "
                       "must give the same"));
  }
  const sim::FabricConfig usual = wired_like({}, wanted);
  if (!has_same_devices(as_one_of(present, wanted), present) &&
      (insists_on_devices || !has_same_devices(wanted, usual))) {
    const std::string have = describe_devices(present);
    const std::string want = describe_devices(wanted);
    throw Error(concat("fabric '", name, "' has the devices ", have,
                       ", and this run asks for different devices: ", want,
                       have == want ? " with other settings" : ""));
  }
  const auto warn_if_differs = [&](auto sim::FabricConfig::*setting, const char* key) {
    if (wanted.*setting == usual.*setting || wanted.*setting == present.*setting) return;
    std::fprintf(stderr,
                 "shadowverbs: warning: fabric '%s' keeps the %s of the run that made it; give "
                 "the same to every run\n",
                 name.c_str(), key);
  };
  warn_if_differs(&sim::FabricConfig::seed, "seed");
  warn_if_differs(&sim::FabricConfig::schedule, "schedule");
  warn_if_differs(&sim::FabricConfig::time_scale, "time scale");
  warn_if_differs(&sim::FabricConfig::virtual_clock, "clock");
}

// A mark says that a trace is armed. It lists the ids of its rules, unless they are to be kept.
constexpr std::string_view kMarkPrefix = "armed-";

std::set<uint32_t> take_rules_of_runs(const std::string& folder) {
  std::set<uint32_t> ids;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!entry.path().filename().native().starts_with(kMarkPrefix) || entry.file_size() == 0)
      continue;
    std::ifstream mark(entry.path());
    for (uint32_t id = 0; mark >> id;) ids.insert(id);
    std::filesystem::remove(entry.path());
  }
  return ids;
}

std::string private_name() {
  return concat("run-", getpid(), "-", sim::Hex{sim::os::random_bits() >> 32});
}

}  // namespace

Membership::Membership(const std::string& name, const Trace& trace, bool insists_on_devices,
                       std::optional<std::string> host)
    : name_(name.empty() ? private_name() : name),
      folder_(fabric_folder(name_)),
      host_name_(std::move(host)) {
  constexpr auto kPause = std::chrono::milliseconds(5);
  constexpr auto kPatience = std::chrono::minutes(1);
  const OwnUmask own_umask;
  remove_abandoned_fabrics();
  if (host_name_ && !name.empty()) claim_.emplace(folder_);
  try {
    for (sim::Duration waited{}; !try_enter(trace, insists_on_devices); waited += kPause) {
      if (waited > kPatience) throw Error("the last run on fabric '" + name_ + "' does not end");
      sim::os::sleep_for(kPause);
    }
  } catch (...) {
    release();
    throw;
  }
}

Membership::~Membership() { release(); }

// False while a fabric of this name has been judged and is about to go.
bool Membership::try_enter(const Trace& trace, bool insists_on_devices) {
  const FileLock lock = lock_fabric(folder_);
  remove_if_abandoned(folder_);
  if (exists(folder_ + kReadyFile)) {
    const auto is_held = [&](const char* file) {
      return !FileLock(folder_ + file).try_take(Mode::exclusive);
    };
    if (!is_held(kMembersFile) && is_held(kReadersFile)) return false;
    fabric_ = sim::Fabric::open(folder_);
    check_agreement(name_, fabric_->given_config(), trace.config, insists_on_devices);
  } else {
    create(trace.config);
  }
  start_port_owner(*fabric_);
  host_ = choose_host();
  members_ = FileLock(folder_ + kMembersFile);
  readers_ = FileLock(folder_ + kReadersFile);
  members_.take(Mode::shared);
  readers_.take(Mode::shared);
  arm_once(trace);
  return true;
}

void Membership::create(const sim::FabricConfig& config) {
  remove_fabric(folder_);
  if (mkdir(folder_.c_str(), 0700) != 0) throw system_error("cannot make " + folder_);
  if (host_name_ || !config.hosts.empty()) {
    fabric_ =
        create_cluster(folder_, config.hosts.empty() ? with_room_for_containers(config) : config);
  } else {
    fabric_ = sim::Fabric::create(folder_, config);
    sim::sysfs::write_tree(*fabric_);
  }
  touch(folder_ + kReadyFile);
}

// A run inside another on the same fabric stays where it is.
uint32_t Membership::choose_host() const {
  const char* const outer_fabric = std::getenv(sim::kFabricVariable);
  const char* const outer_host = std::getenv(sim::kHostVariable);
  if (!host_name_ && outer_fabric != nullptr && outer_fabric == folder_ && outer_host != nullptr) {
    return host_named(*fabric_, outer_host);
  }
  if (fabric_->is_cluster() && fabric_->config().network == sim::HostNetwork::own) {
    if (!host_name_)
      throw Error("the hosts of this fabric are containers: say which this is, with --host");
    return join_as_container(*fabric_, *host_name_);
  }
  return host_name_ ? host_named(*fabric_, *host_name_) : 0;
}

// A trace is known by what its rules say, wherever it was read from.
void Membership::arm_once(const Trace& trace) {
  if (trace.rules.empty()) return;
  uint64_t hash = 0;
  for (const sim::Rule& rule : trace.rules) {
    hash = sim::mix(hash, sim::hash_text(write_rule(rule, trace.config)));
  }
  mark_ = concat(folder_, "/", kMarkPrefix, sim::Hex{hash});
  if (exists(mark_)) return;
  std::string ids;
  std::vector<sim::Rule> rules = trace.rules;
  if (trace.config.hosts.empty() && fabric_->is_cluster()) {
    for (sim::Rule& rule : rules) rule = for_each_host(rule, *fabric_);
  }
  for (const uint32_t id : sim::arm_rules(*fabric_, rules)) ids += concat(id, "\n");
  if (!(std::ofstream(mark_) << ids << std::flush)) throw system_error("cannot make " + mark_);
}

void Membership::keep() const {
  touch(folder_ + kKeptFile);
  if (!mark_.empty()) std::filesystem::resize_file(mark_, 0);
}

void Membership::leave_to(std::span<const pid_t> survivors) const {
  if (!survivors.empty()) note_survivors(folder_, survivors);
}

std::vector<std::string> Membership::leave() {
  const FileLock lock = lock_fabric(folder_);
  const bool is_last = members_.try_take(Mode::exclusive);
  members_ = {};
  std::vector<std::string> problems;
  if (!is_last) return problems;
  const bool is_kept = exists(folder_ + kKeptFile);
  if (is_kept) to_disarm_ = take_rules_of_runs(folder_);
  for (const sim::RuleStatus& status : sim::list_rules(*fabric_)) {
    // Or its processes would stay stopped for good.
    if (status.rule.action == sim::Action::host_freeze && !is_kept) to_disarm_.insert(status.id);
    if (status.fired != 0 || status.rule.optional || (is_kept && !to_disarm_.contains(status.id)))
      continue;
    problems.push_back(sim::label_of(status.rule) +
                       " never fired: " + sim::why_never_fired(status));
  }
  return problems;
}

void Membership::release() noexcept {
  try {
    const FileLock lock = lock_fabric(folder_);
    for (const uint32_t id : to_disarm_) sim::remove_rule(*fabric_, id);
    members_ = {};
    readers_ = {};
    remove_if_abandoned(folder_);
    // The keeper of its namespaces may have to go.
    if (fabric_ && fabric_->has_namespaces()) fabric_->announce_topology();
    if (fabric_) await_port_owner(*fabric_);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "shadowverbs: cannot clean up: %s\n", failure.what());
  }
}

}  // namespace sv::tools
