// What stands behind <shadowverbs/control.h>.
#include <shadowverbs/control.h>

#include "sim/fabric/host_files.h"
#include "sim/os/error.h"
#include "tools/control/fabric_access.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

thread_local std::array<char, 1024> last_error;

// Never unmapped: other threads may still be using it at exit.
sim::Fabric& fabric() {
  static sim::Fabric* const opened = open_own_fabric().release();
  return *opened;
}

template <class Call>
auto guarded(Call call) -> decltype(call()) {
  const int errno_before = errno;
  try {
    const auto result = call();
    errno = errno_before;
    return result;
  } catch (const std::exception& failure) {
    std::snprintf(last_error.data(), last_error.size(), "%s", failure.what());
    const auto* refusal = dynamic_cast<const sim::Error*>(&failure);
    errno = refusal != nullptr ? refusal->number() : EINVAL;
    return -1;
  }
}

int arm(const char* rule_json) {
  return guarded([&] {
    const auto rules =
        parse_rules(rule_json != nullptr ? rule_json : "", "shadowverbs_arm", fabric().config());
    if (rules.size() != 1)
      sim::refuse(EINVAL, "shadowverbs_arm takes one rule, not ", rules.size());
    return static_cast<int>(arm_now(fabric(), rules).front());
  });
}

int disarm(int rule) {
  return guarded([&] {
    disarm_now(fabric(), status_of(fabric(), rule).id);
    return 0;
  });
}

int64_t fired(int rule) {
  return guarded([&] { return static_cast<int64_t>(status_of(fabric(), rule).fired); });
}

int wait_for(int rule, int timeout_ms) {
  return guarded([&] {
    std::optional<sim::Duration> limit;
    if (timeout_ms >= 0) limit = std::chrono::milliseconds(timeout_ms);
    wait_until_fired(fabric(), rule, limit);
    return 0;
  });
}

int64_t counter(const char* device, const char* name) {
  return guarded([&] {
    const auto which = static_cast<sim::Counter>(
        words::counters().read(json::Node::string(name != nullptr ? name : "")));
    // In a cluster, a name is that of a device of this host.
    const char* const host = std::getenv(sim::kHostVariable);
    const sim::HostConfig& devices =
        fabric().host(fabric().find_host(host != nullptr ? host : "").value_or(0)).config;
    const auto first = fabric().config().devices.begin() + devices.first_device;
    const sim::FabricConfig own{.devices = {first, first + devices.device_count}};
    std::optional<uint32_t> only;
    if (device != nullptr) slot::device(only, own).read(json::Node::string(device));
    if (only) *only += devices.first_device;
    uint64_t sum = 0;
    for (uint32_t index = 0; index < fabric().config().device_count(); ++index) {
      if (only.value_or(index) == index) sum += device_counter(fabric(), index, which);
    }
    return static_cast<int64_t>(sum);
  });
}

const char* error() { return last_error.data(); }

}  // namespace
}  // namespace sv::tools

extern "C" [[gnu::visibility("default")]] const shadowverbs_calls shadowverbs_calls_v1{
    sv::tools::arm,      sv::tools::disarm,  sv::tools::fired,
    sv::tools::wait_for, sv::tools::counter, sv::tools::error};
