#include "sim/fabric/addresses.h"
#include "sim/os/text.h"
#include "tools/doctor/examinations.h"
#include "tools/run/fabrics/membership.h"
#include "tools/run/wire/wiring.h"

namespace sv::tools {

// It takes the port as a run would, or joins the runs that have it.
Diagnosis examine_wire(const std::string& interface) {
  Trace trace;
  trace.config = wired({}, {.wire = interface});
  const std::string name = fabric_name_for(trace.config.wire);
  if (!open_if_ready(fabric_folder(name))) const Membership trial(name, trace, false);

  const sim::DeviceConfig& device = trace.config.devices[0];
  std::string found = sim::concat(interface, " can have UDP port ", sim::ib::kRocePort,
                                  ", with an MTU of ", sim::bytes_of(device.mtu));
  if (device.address_count == 0) {
    return {Diagnosis::Level::warning, found + ", but has only a link-local address",
            "give it an IPv4 address, which most programs expect at GID 1"};
  }
  return {Diagnosis::Level::ok, found + " and GID 1 " + sim::describe(device.addresses[0].ip)};
}

}  // namespace sv::tools
