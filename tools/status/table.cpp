#include "sim/os/text.h"
#include "tools/report/collect/waits.h"
#include "tools/report/formats/text.h"
#include "tools/status/status.h"

namespace sv::tools {
namespace {

using sim::concat;
using Row = std::vector<std::string>;

// The first row is the headings. A table with nothing under them is left out.
std::string aligned(const std::vector<Row>& rows) {
  if (rows.size() == 1) return "";
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      text += printable(row[column]) + std::string(widths[column] + 2 - row[column].size(), ' ');
    }
    text += printable(row.back()) + "\n";
  }
  return text;
}

// "a=1 b=2", without the zeros.
std::string tally(const auto& values, auto name_of) {
  std::string text;
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index] != 0)
      text += concat(text.empty() ? "" : " ", name_of(index), "=", values[index]);
  }
  return text.empty() ? "-" : text;
}

std::string depth(const QueueState& queue) {
  return concat(queue.pending + queue.unpolled, "/", queue.capacity, queue.shared ? " shared" : "");
}

Row qp_row(const ProcessState& process, const QpState& qp) {
  return {concat(process.order),
          concat(qp.ordinal),
          concat(sim::Hex{qp.qpn}),
          std::string(qp.type),
          std::string(qp.state),
          concat(qp.device, "/", qp.port),
          qp.peer_qpn == 0 ? "-" : concat(sim::Hex{qp.peer_qpn}),
          depth(qp.send),
          qp.receive ? depth(*qp.receive) : "-",
          concat(qp.bytes_sent),
          concat(qp.bytes_received),
          qp.send.pending == 0 ? "-" : send_wait(qp)};
}

}  // namespace

std::string status_table(const FabricState& fabric) {
  std::vector<Row> processes{{"PROCESS", "PID", "PROGRAM", "ASLEEP IN", "OBJECTS"}};
  std::vector<Row> qps{{"PROCESS", "QP", "QPN", "TYPE", "STATE", "PORT", "PEER", "SEND", "RECV",
                        "BYTES OUT", "BYTES IN", "SENDS WAIT FOR"}};
  std::vector<Row> ports{{"PORT", "STATE", "COUNTERS"}};
  for (const ProcessState& process : fabric.processes) {
    processes.push_back({concat(process.order), concat(process.pid),
                         process.program + (process.rank.empty() ? "" : ", rank " + process.rank) +
                             (process.host.empty() ? "" : " on " + process.host),
                         std::string(process.asleep_in.empty() ? "-" : process.asleep_in),
                         tally(process.objects, [](size_t index) { return kObjectNames[index]; })});
    for (const QpState& qp : process.qps) qps.push_back(qp_row(process, qp));
  }
  std::vector<Row> hosts{{"HOST", "STATE", concat("ADDRESSES (", fabric.network, ")")}};
  for (const HostAccount& host : fabric.hosts) {
    hosts.push_back({host.name, host.state, ""});
    for (const LinkAccount& link : host.links) {
      for (const std::string& address : link.addresses)
        hosts.back()[2] += (hosts.back()[2].empty() ? "" : " ") + address;
    }
  }
  for (const PortState& port : fabric.ports) {
    ports.push_back({concat(port.host, port.host.empty() ? "" : "/", port.device, "/", port.number),
                     port.active ? "ACTIVE" : "DOWN", tally(port.counters, [](size_t index) {
                       return sim::kCounters[index].name;
                     })});
  }
  return concat("fabric ", printable(fabric.name), ": ",
                counted(fabric.processes.size(), "process"), ", ", counted(qps.size() - 1, "QP"),
                "\n", aligned(hosts), aligned(processes), aligned(qps), aligned(ports));
}

}  // namespace sv::tools
