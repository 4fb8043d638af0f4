#include "tools/report/collect/hosts.h"

#include "sim/fabric/addresses.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/faults/rulebook.h"
#include "sim/os/text.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

constexpr size_t kMostFaults = 8;

LinkAccount account_of(sim::Fabric& fabric, sim::PortId port) {
  const sim::CounterValues counters = read_counters(fabric, port);
  const auto counter = [&](sim::Counter which) { return counters[static_cast<size_t>(which)]; };
  LinkAccount link{.device = std::string(fabric.device(port.device).name.view()),
                   .port = port.number,
                   .rail = rail_of(fabric, port),
                   .is_active = fabric.is_active(port),
                   .bytes_sent = counter(sim::Counter::port_xmit_data),
                   .bytes_received = counter(sim::Counter::port_rcv_data),
                   .packets_lost = counter(sim::Counter::port_xmit_discards) +
                                   counter(sim::Counter::port_rcv_errors)};
  for (const sim::InterfaceAddress& address : addresses_of(fabric, port))
    link.addresses.push_back(sim::describe(address.ip));
  for (const sim::RuleRecord& record : rule_records(fabric)) {
    if (!record.touched.has(port) || link.faults.size() == kMostFaults) continue;
    link.faults.push_back(
        sim::concat(words::actions().name(static_cast<uint32_t>(record.rule.action)), ", by ",
                    label_of(record.rule)));
  }
  return link;
}

}  // namespace

std::vector<HostAccount> read_hosts(sim::Fabric& fabric) {
  std::vector<HostAccount> hosts;
  fabric.for_each_port([&](sim::PortId port) {
    const sim::HostRecord& host = fabric.host(fabric.host_of(port.device));
    if (host.config.name.empty()) return;
    if (hosts.empty() || hosts.back().name != host.config.name.view()) {
      hosts.push_back({std::string(host.config.name.view()), host.has_crashed ? "crashed"
                                                             : host.is_frozen ? "frozen"
                                                                              : "up"});
    }
    hosts.back().links.push_back(account_of(fabric, port));
  });
  return hosts;
}

}  // namespace sv::tools
