#include <doctest/doctest.h>
#include <rdma/rdma_cma.h>

#include "support/files.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kClean = R"({
  "version": 1,
  "description": "Zoë's 🔌 // is not a comment, ]",
  "seed": 18446744073709551615,
  "schedule": "lazy",
  "faults": [
    {"on": "wr", "match": {"opcode": "RDMA_WRITE"}, "nth": 3, "do": "fail", "status": "REM_ACCESS_ERR"},
    {"on": "packet", "probability": 0.01, "do": "drop", "optional": true},
    {"on": "call", "match": {"verb": "ibv_reg_mr"}, "nth": 2, "do": "errno", "errno": "ENOMEM"},
    {"on": "time", "at": "250ms", "do": "port_down", "for": "100ms"}
  ]
})";

std::string meaning(std::string_view text) { return write_trace(parse_trace(text, "t")); }

sim::Rule rule(const std::string& text) { return parse_rules(text, "t", {}).at(0); }

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  REQUIRE(text.find(from) != std::string::npos);
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

template <class Unit>
std::string bytes_of(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t index = 0; index < sizeof(Unit); ++index) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof(Unit) - 1 - index : index));
    }
  }
  return bytes;
}

TEST_CASE("the core of the format is read into the right fields") {
  const Trace trace = parse_trace(kClean, "core.json");
  CHECK(trace.description == "Zoë's 🔌 // is not a comment, ]");
  CHECK(trace.config.seed == UINT64_MAX);
  CHECK(trace.config.schedule == sim::Schedule::lazy);
  REQUIRE(trace.rules.size() == 4);

  sim::Rule write{.place = std::string_view("core.json:7"),
                  .selector = {.nth = 3},
                  .status = IBV_WC_REM_ACCESS_ERR};
  write.match.opcodes.set(static_cast<size_t>(hw::Opcode::rdma_write));
  CHECK(trace.rules[0] == write);
  CHECK(trace.rules[1].selector.probability == 0.01);
  CHECK(trace.rules[1].optional);
  CHECK(trace.rules[2].match.verbs == 1ULL << static_cast<size_t>(sim::Verb::ibv_reg_mr));
  CHECK(trace.rules[2].error_number == ENOMEM);
  CHECK(trace.rules[3].at == 250ms);
  CHECK(trace.rules[3].action == sim::Action::port_down);
  CHECK(trace.rules[3].duration == 100ms);
}

TEST_CASE("a version alone gives one default device") {
  const Trace trace = load_trace("");
  CHECK(trace.config.seed == 1);
  CHECK(trace.config.device_count() == 1);
  CHECK(trace.config.devices[0] == sim::DeviceConfig{});
  CHECK(load_trace("", {.profile = "default.json"}).config.devices[0] == sim::DeviceConfig{});
}

TEST_CASE("a file means the same however it is saved or spelled") {
  const std::pair<const char*, const char*> changes[] = {
      {"{\n  \"version", "\xEF\xBB\xBF{\"version"},
      {"\n", "\r\n"},
      {"\n", " // note\r"},
      {"\n", " # caf\xE9 in Latin-1\n"},
      {"\n", " /* \"a\", [ */\n"},
      {"\n  ", "\n\u00A0\u00A0"},
      {"\n  ]\n", ", /* last */\n  ],\n"},
      {"\"RDMA_WRITE\"", "[\"ibv_wr_rdma_write\",]"},
      {"REM_ACCESS_ERR", "IBV_WC_Rem_Access_Err"},
      {"\"on\"", "\"ON\""},
      {"port_down", "Port-Down"},
      {"ibv_reg_mr", "reg_mr"},
      {"\"nth\": 3", "\"nth\": \" 3 \""},
      {"\"nth\": 3", "\"nth\": 3.0, \"every\": null, \"//\": \"why\""},
      {"\"version\": 1", "\"$schema\": \"x\", \"Version\": \"1\""},
      {"18446744073709551615", "\"0xFFFFFFFFFFFFFFFF\""},
      {"0.01", "\"1%\""},
      {"0.01", "1e-2"},
      {"true", "TRUE"},
      {"true", "\"True\""},
      {"\"ENOMEM\"", "12"},
      {"250ms", "0.25 S"},
      {"100ms", "100000\u00B5s"},
  };
  for (const auto& change : changes) {
    const std::string text = replaced(kClean, change.first, change.second);
    CAPTURE(text);
    CHECK(meaning(text) == meaning(kClean));
  }
}

TEST_CASE("UTF-16 and UTF-32 are read, in both orders, with a mark or without") {
  const std::u16string_view narrow = u"\uFEFF{\"version\": 1, \"description\": \"é€🔌\"}";
  const std::u32string_view wide = U"\uFEFF{\"version\": 1, \"description\": \"é€🔌\"}";
  for (const bool big_endian : {false, true}) {
    for (const size_t start : {0, 1}) {
      CHECK(parse_trace(bytes_of(narrow.substr(start), big_endian), "t").description == "é€🔌");
      CHECK(parse_trace(bytes_of(wide.substr(start), big_endian), "t").description == "é€🔌");
    }
  }
}

TEST_CASE("the rest of a rule's keys") {
  const sim::Rule cut = rule(R"({"on": "wr", "do": "partition", "one_way": true, "per": "run",
      "from": {"process": "server", "qp": 2}, "to": "shadow0",
      "match": {"process": "2", "length": {"min": "4KiB"}, "wr_id": "0x10", "signaled": false}})");
  CHECK(cut.from == sim::Party{.process_name = std::string_view("server"), .qp = 2});
  CHECK(cut.to == sim::Party{.devices = 1U << 0});
  CHECK((cut.one_way && cut.selector.per_run));
  CHECK(cut.match ==
        sim::Match{
            .party = {.process_order = 2}, .signaled = false, .wr_id = 16, .min_length = 4096});

  CHECK_FALSE(rule(R"({"on": "cm", "do": "duplicate"})")
                  .match.cm_messages.test(static_cast<size_t>(sim::CmMessage::addr)));
  CHECK(rule(R"({"on": "cm", "do": "disconnect"})").match.cm_messages ==
        1U << static_cast<int>(sim::CmMessage::rtu));
  CHECK(rule(R"({"on": "cqe", "do": "hold", "polls": 3})").until == sim::HoldUntil::polls);
  CHECK(rule(R"({"on": "cm", "do": "fail", "event": "rdma_cm_event_unreachable"})").cm_event ==
        RDMA_CM_EVENT_UNREACHABLE);
  CHECK(rule(R"({"on": "time", "do": "async_event", "event": "LID_CHANGE"})").event ==
        IBV_EVENT_LID_CHANGE);
}

TEST_CASE("a flag overrides the key of its name, and a device's own settings outlast a profile") {
  const char* text = R"({"version": 1, "seed": 5, "profile": "roce",
      "devices": [{"behaviour": {"round_up_queues": false}}, {"name": "b", "profile": "mana"}]})";
  const Trace plain = parse_trace(text, "t");
  CHECK(plain.config.devices[0].link_layer == sim::LinkLayer::ethernet);
  CHECK_FALSE(plain.config.devices[1].capabilities.ud);

  const Trace forced = parse_trace(text, "t", {7, sim::Schedule::random, "mlx5", 0.5});
  CHECK(forced.config.seed == 7);
  CHECK(forced.config.schedule == sim::Schedule::random);
  CHECK(forced.config.time_scale == 0.5);
  CHECK(forced.config.devices[0].profile.view() == "mlx5");
  CHECK_FALSE(forced.config.devices[0].behaviour.round_up_queues);
  CHECK(forced.config.devices[1].behaviour.round_up_queues);
  CHECK(forced.config.devices[1].capabilities.ud);
}

TEST_CASE("a profile's path starts from its trace's folder, and is written out in full") {
  const test::TempFolder folder;
  folder.write("mine.json", R"({"version": 1, "ports": 2, "limits": {"max_qp": 9}})");
  const Trace trace =
      load_trace(folder.write("trace.json", R"({"version": 1, "profile": "mine.json"})"));
  const sim::DeviceConfig device = parse_trace(write_trace(trace), "t").config.devices[0];
  CHECK(device.ports == 2);
  CHECK(device.limits.max_qp == 9);
}

TEST_CASE("rules are read alone, in a list, or out of a trace") {
  CHECK(
      parse_rules(R"([{"on": "recv", "do": "rnr"}, {"on": "cm", "do": "drop"}])", "t", {}).size() ==
      2);
  CHECK(parse_rules(kClean, "t", {}).size() == 4);
  CHECK(load_rules("bad-network", {}).size() == 3);
}

}  // namespace
}  // namespace sv::tools
