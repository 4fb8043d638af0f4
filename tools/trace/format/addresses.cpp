#include "tools/trace/format/addresses.h"

#include <arpa/inet.h>

#include <charconv>

#include "sim/fabric/addresses.h"
#include "sim/os/text.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::InterfaceAddress;

Node write_address(const InterfaceAddress& address) {
  return Node::string(sim::describe(address.ip) +
                      (address.prefix != 0 ? sim::concat("/", address.prefix) : ""));
}

// Letter case tells bits from bytes, so it is heeded.
uint64_t read_rate(const Node& node) {
  constexpr double kLeast = 1e3;
  constexpr double kMost = 1e13;
  if (node.text == "0") return 0;
  double rate = 0;
  const char* const end = node.text.data() + node.text.size();
  std::string_view unit(std::from_chars(node.text.data(), end, rate).ptr, end);
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  for (const auto& [letter, factor] :
       {std::pair{'k', 1e3}, {'K', 1e3}, {'M', 1e6}, {'G', 1e9}, {'T', 1e12}}) {
    if (!unit.starts_with(letter)) continue;
    rate *= factor;
    unit.remove_prefix(1);
    break;
  }
  if (unit == "B/s") rate *= 8;
  const bool has_unit =
      unit == "B/s" || unit == "b/s" || unit == "bps" || unit == "bit" || unit == "bit/s";
  const bool is_in_range = rate >= kLeast && rate <= kMost;
  if (!has_unit || !is_in_range) {
    node.reject("expected a rate from 1kb/s to 10Tb/s, such as \"100Mb/s\" or \"2GB/s\", not " +
                node.shown());
  }
  return static_cast<uint64_t>(rate);
}

Node write_rate(uint64_t rate) {
  if (rate == 0) return Node::integer(0);
  std::string_view factors = " kMGT";
  for (; rate % 1000 == 0 && factors.size() > 1; rate /= 1000) factors.remove_prefix(1);
  return Node::string(sim::concat(rate, factors.substr(0, 1), "b/s"));
}

}  // namespace

InterfaceAddress read_address(const Node& node) {
  const std::string text = node.text.substr(0, node.text.find('/'));
  InterfaceAddress address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF}};
  sim::IpAddress& ip = address.ip;
  if (inet_pton(AF_INET, text.c_str(), &ip[sim::kIpv4Offset]) != 1 &&
      inet_pton(AF_INET6, text.c_str(), ip.data()) != 1) {
    node.reject("expected an IPv4 or IPv6 address, not " + node.shown());
  }
  const bool is_ipv4 = sim::is_ipv4(ip);
  const uint8_t first = ip[is_ipv4 ? sim::kIpv4Offset : 0];
  if (is_ipv4 ? first == 0 || first >= 224 : first == 0xFF || ip == sim::IpAddress{}) {
    node.reject(node.shown() + " is not a unicast address");
  }
  if (text == node.text) return address;
  const char* const end = node.text.data() + node.text.size();
  const unsigned most = is_ipv4 ? 32 : 128;
  if (std::from_chars(node.text.data() + text.size() + 1, end, address.prefix).ptr != end ||
      address.prefix == 0 || address.prefix > most) {
    node.reject(sim::concat("the prefix length of ", node.shown(), " must be from 1 to ", most));
  }
  return address;
}

Slot address_slot(InterfaceAddress& address) {
  return {[&address](const Node& node) { address = read_address(node); },
          [&address] { return write_address(address); },
          [](Definitions&) { return of_type("string"); }};
}

Slot address_slot(std::optional<InterfaceAddress>& address) {
  return {[&address](const Node& node) { address = read_address(node); },
          [&address] { return address ? write_address(*address) : Node{}; },
          [](Definitions&) { return of_type("string"); }};
}

Fields link_fields(slot::Integer speed, slot::Integer width, slot::Integer rate) {
  const Slot rate_slot{
      [rate](const Node& node) { rate.set(read_rate(node)); },
      [rate] { return rate.get() ? write_rate(rate.get().value_or(0)) : Node{}; },
      [](Definitions&) {
        return any_of({of_type("string"), Node::object().add("const", Node::integer(0))});
      }};
  return {{"speed", slot::word(speed, words::lane_speeds()),
           "The speed that each lane of a port reports."},
          {"width", slot::word(width, words::link_widths()), "The lanes that a port reports."},
          {"rate", rate_slot, "What a port can carry each way, such as 1Gb/s; 0 is no limit."}};
}

}  // namespace sv::tools
