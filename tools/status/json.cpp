#include "tools/report/collect/waits.h"
#include "tools/status/status.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using json::Node;

constexpr uint64_t kStatusVersion = 1;

Node object(std::initializer_list<std::pair<std::string_view, Node>> members) {
  Node node = Node::object();
  for (const auto& [key, value] : members) node.add(key, value);
  return node;
}

Node list(const auto& values, auto to_node) {
  Node node = Node::list();
  for (const auto& value : values) node.items.push_back(to_node(value));
  return node;
}

Node text_or_null(std::string_view text) { return text.empty() ? Node{} : Node::string(text); }

Node cq_node(const CqState& cq) {
  return object({{"cq", Node::integer(cq.ordinal)},
                 {"capacity", Node::integer(cq.capacity)},
                 {"armed", Node::boolean(cq.armed)},
                 {"overrun", Node::boolean(cq.overrun)}});
}

Node queue_node(const QueueState& queue) {
  return object({{"capacity", Node::integer(queue.capacity)},
                 {"pending", Node::integer(queue.pending)},
                 {"unpolled", Node::integer(queue.unpolled)},
                 {"shared", Node::boolean(queue.shared)},
                 {"cq", queue.cq ? cq_node(*queue.cq) : Node{}}});
}

Node qp_node(const QpState& qp) {
  return object({{"qp", Node::integer(qp.ordinal)},
                 {"qpn", Node::integer(qp.qpn)},
                 {"type", Node::string(qp.type)},
                 {"state", Node::string(qp.state)},
                 {"device", Node::string(qp.device)},
                 {"port", Node::integer(qp.port)},
                 {"peer_qpn", Node::integer(qp.peer_qpn)},
                 {"send", queue_node(qp.send)},
                 {"receive", qp.receive ? queue_node(*qp.receive) : Node{}},
                 {"bytes_sent", Node::integer(qp.bytes_sent)},
                 {"bytes_received", Node::integer(qp.bytes_received)},
                 {"waiting_for", text_or_null(qp.send.pending == 0 ? "" : send_wait(qp))}});
}

Node process_node(const ProcessState& process) {
  Node objects = Node::object();
  for (size_t kind = 0; kind < kObjectNames.size(); ++kind) {
    objects.add(kObjectNames[kind], Node::integer(process.objects[kind]));
  }
  return object({{"process", Node::integer(process.order)},
                 {"pid", Node::integer(process.pid)},
                 {"program", Node::string(process.program)},
                 {"rank", process.rank.empty() ? Node{} : Node::integer(std::stoul(process.rank))},
                 {"host", text_or_null(process.host)},
                 {"asleep_in", text_or_null(process.asleep_in)},
                 {"objects", objects},
                 {"qps", list(process.qps, qp_node)}});
}

Node port_node(const PortState& port) {
  Node counters = Node::object();
  for (size_t index = 0; index < port.counters.size(); ++index) {
    counters.add(sim::kCounters[index].name, Node::integer(port.counters[index]));
  }
  return object({{"host", text_or_null(port.host)},
                 {"device", Node::string(port.device)},
                 {"port", Node::integer(port.number)},
                 {"state", Node::string(port.active ? "ACTIVE" : "DOWN")},
                 {"counters", counters}});
}

Node host_node(const HostAccount& host) {
  Node addresses = Node::list();
  for (const LinkAccount& link : host.links) {
    for (const std::string& address : link.addresses)
      addresses.items.push_back(Node::string(address));
  }
  return object({{"name", Node::string(host.name)},
                 {"state", Node::string(host.state)},
                 {"addresses", addresses}});
}

Node fabric_node(const FabricState& fabric) {
  return object({{"name", Node::string(fabric.name)},
                 {"hosts", list(fabric.hosts, host_node)},
                 {"ports", list(fabric.ports, port_node)},
                 {"processes", list(fabric.processes, process_node)}});
}

}  // namespace

std::string status_json(std::span<const FabricState> fabrics) {
  return json::indented(object(
      {{"version", Node::integer(kStatusVersion)}, {"fabrics", list(fabrics, fabric_node)}}));
}

}  // namespace sv::tools
