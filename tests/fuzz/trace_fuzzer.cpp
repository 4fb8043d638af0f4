// Any text is either refused with its place, or read as a trace that can be written and read again.
#include <algorithm>

#include "require.h"
#include "tools/trace/files.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

// The fuzzer is to open no file but the shipped profiles.
bool names_a_file(const json::Node& node) {
  const auto is_path = [](const json::Member& member) {
    const std::string& text = member.value.text;
    return names_a_file(member.value) ||
           (member.key != "$schema" && member.key != "description" &&
            (text.find('/') != std::string::npos || text.ends_with(".json")));
  };
  return std::any_of(node.members.begin(), node.members.end(), is_path) ||
         std::any_of(node.items.begin(), node.items.end(), names_a_file);
}

template <class Read>
auto unless_refused(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const TraceError& error) {
    require(std::string_view(error.what()).starts_with("input:"), "a refusal names its place");
    return std::nullopt;
  }
}

void run(std::string_view text) {
  if (unless_refused([&] { return read_document(text, "input", names_a_file); }).value_or(true)) {
    return;
  }
  if (const auto trace = unless_refused([&] { return parse_trace(text, "input"); })) {
    const std::string written = write_trace(*trace);
    require(write_trace(parse_trace(written, "output")) == written, "a trace reads back");
  }
  static const sim::FabricConfig config;
  const auto rules = unless_refused([&] { return parse_rules(text, "input", config); });
  for (const sim::Rule& rule : rules.value_or(std::vector<sim::Rule>{})) {
    const std::string written = write_rule(rule, config);
    require(write_rule(parse_rules(written, "output", config).at(0), config) == written,
            "a rule reads back");
  }
}

}  // namespace
}  // namespace sv::tools

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sv::tools::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
