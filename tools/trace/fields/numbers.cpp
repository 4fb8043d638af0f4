#include "tools/trace/fields/numbers.h"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

namespace sv::tools {
namespace {

using json::Node;

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr auto kSizeUnits =
    std::to_array<Unit>({{"", 1}, {"kib", 1U << 10}, {"mib", 1U << 20}, {"gib", 1U << 30}});

// Largest first: a duration is written in the first unit that divides it.
constexpr auto kTimeUnits = std::to_array<Unit>({{"h", 3600'000'000'000},
                                                 {"min", 60'000'000'000},
                                                 {"s", 1'000'000'000},
                                                 {"ms", 1'000'000},
                                                 {"us", 1000},
                                                 {"\u00B5s", 1000},
                                                 {"\u03BCs", 1000},
                                                 {"ns", 1}});

constexpr double kLongestDuration = 1000.0 * 3600e9;
constexpr double kLargestExactDouble = 9007199254740992.0;

std::string_view trimmed(const Node& node) {
  std::string_view text = node.text;
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

struct Quantity {
  double value;
  std::string unit;
};

[[noreturn]] void reject(const Node& node, const std::string& expected) {
  std::string message = "expected " + expected + ", not " + node.shown();
  if (node.text.find(',') != std::string::npos) {
    message += " (a comma in a number is ambiguous: write 1000 or 0.5)";
  }
  node.reject(message);
}

std::optional<Quantity> quantity(const Node& node) {
  const std::string_view text = trimmed(node);
  double value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || !std::isfinite(value)) return std::nullopt;
  return Quantity{value, json::folded({rest, text.end()})};
}

std::optional<double> in_base_units(const Node& node, std::span<const Unit> units) {
  const auto amount = quantity(node);
  if (!amount) return std::nullopt;
  for (const Unit& unit : units) {
    if (unit.name == amount->unit) return amount->value * static_cast<double>(unit.factor);
  }
  return std::nullopt;
}

std::optional<uint64_t> whole(const Node& node) {
  std::string_view text = trimmed(node);
  if (node.is(Node::Kind::string) && text.size() > 4 && text[text.size() - 4] == '.') {
    node.reject(node.shown() + " is ambiguous: write a whole number with no separator");
  }
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  uint64_t value = 0;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), value, hexadecimal ? 16 : 10);
  if (error == std::errc{} && rest == text.end()) return value;

  const auto real = in_base_units(node, kSizeUnits);
  if (!real || *real < 0 || *real >= kLargestExactDouble || *real != std::floor(*real)) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(*real);
}

}  // namespace

bool looks_whole(const Node& node) {
  const std::string_view text = trimmed(node);
  return node.is(Node::Kind::number) ||
         (!text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos);
}

uint64_t read_whole(const Node& node, uint64_t min, uint64_t max) {
  const auto value = whole(node);
  if (value && *value >= min && *value <= max) return *value;
  reject(node, "a whole number from " + std::to_string(min) + " to " +
                   (max == UINT64_MAX ? "2^64 - 1" : std::to_string(max)));
}

double read_real(const Node& node, double min, double max) {
  if (const auto amount = quantity(node); amount && (amount->unit.empty() || amount->unit == "%")) {
    const double value = amount->unit.empty() ? amount->value : amount->value / 100;
    if (value >= min && value <= max) return value;
  }
  reject(node, "a number from " + Node::real(min).text + " to " + Node::real(max).text);
}

bool read_flag(const Node& node) {
  const std::string word = node.text.starts_with('-') ? "" : json::folded(node.text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  node.reject("expected true or false, not " + node.shown());
}

sim::Duration read_duration(const Node& node) {
  if (trimmed(node) == "0") return {};
  const auto nanoseconds = in_base_units(node, kTimeUnits);
  if (!nanoseconds)
    reject(node, "a duration with a unit (ns, us, ms, s, min or h), like \"250ms\"");
  if (*nanoseconds < 0 || *nanoseconds > kLongestDuration)
    reject(node, "a duration from 0 to 1000h");
  return sim::Duration(std::llround(*nanoseconds));
}

std::string duration_text(sim::Duration duration) {
  const auto count = static_cast<uint64_t>(duration.count());
  for (const Unit& unit : kTimeUnits) {
    if (count >= unit.factor && count % unit.factor == 0) {
      return std::to_string(count / unit.factor) + std::string(unit.name);
    }
  }
  return "0s";
}

}  // namespace sv::tools
