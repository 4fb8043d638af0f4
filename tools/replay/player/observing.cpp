// Steps that look at events, states, memory and counters.
#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/os/text.h"
#include "tools/replay/player/steps.h"
#include "tools/trace/fields/words.h"

namespace sv::tools::replay {
namespace {

using sim::concat;

// Waits for `look()` to give `expected`, and checks that it stays so.
void expect_to_see(World& world, sim::Duration within, const std::string& subject,
                   const std::string& expected, const std::function<std::string()>& look) {
  world.wait_for(within, [&] { return look() == expected; });
  world.settle();
  if (std::string actual = look(); actual != expected) throw Difference{subject, expected, actual};
}

std::string owner_of(Objects& objects, const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return objects.cqs.name_of(event.element.cq);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return objects.srqs.name_of(event.element.srq);
    case IBV_EVENT_DEVICE_FATAL:
      return "";
    default:
      return objects.qps.name_of(event.element.qp);  // a port's number names no QP
  }
}

std::string describe(const std::vector<step::AsyncEvent>& events) {
  std::vector<std::string> names;
  names.reserve(events.size());
  for (const step::AsyncEvent& event : events) {
    names.push_back(
        concat(words::async_events().name(event.event), event.of.empty() ? "" : " of ", event.of));
  }
  std::sort(names.begin(), names.end());
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text.empty() ? "none" : text;
}

std::vector<uint8_t> contents(const step::Bytes& bytes) {
  if (bytes.value) {
    std::vector<uint8_t> word(sizeof(uint64_t));
    std::memcpy(word.data(), &*bytes.value, word.size());
    return word;
  }
  std::vector<uint8_t> result(bytes.length, bytes.byte.value_or(0));
  if (!bytes.byte) {
    fill_as_new(result, bytes.from.empty() ? bytes.mr : bytes.from,
                bytes.from_offset.value_or(bytes.offset));
  }
  return result;
}

std::string in_hex(std::span<const uint8_t> bytes, size_t start) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes.subspan(start, std::min<size_t>(8, bytes.size() - start))) {
    text += {kDigits[byte >> 4], kDigits[byte & 15], ' '};
  }
  return text;
}

}  // namespace

void play(Objects& objects, const step::ReqNotify& arm) {
  check_call("ibv_req_notify_cq",
             ibv_req_notify_cq(objects.cqs.handle(arm.cq), arm.solicited ? 1 : 0));
}

void play(Objects& objects, const step::ExpectCqEvents& events) {
  ibv_comp_channel* channel = objects.cqs.handle(events.cq)->channel;
  uint32_t count = 0;
  expect_to_see(objects.world, events.within, concat("events of CQ \"", events.cq, "\""),
                concat(events.count), [&] {
                  ibv_cq* cq = nullptr;
                  void* unused = nullptr;
                  for (; ibv_get_cq_event(channel, &cq, &unused) == 0; ++count)
                    ibv_ack_cq_events(cq, 1);
                  return concat(count);
                });
}

void play(Objects& objects, const step::ExpectAsyncEvents& events) {
  ibv_context* context = objects.context(events.device);
  std::vector<step::AsyncEvent> seen;
  const auto is_named = [&](ibv_event_type type) {
    return std::none_of(
        events.expect.begin(), events.expect.end(),
        [&](const step::AsyncEvent& event) { return event.event == type && event.of.empty(); });
  };
  expect_to_see(objects.world, events.within, "async events", describe(events.expect), [&] {
    for (ibv_async_event event{}; ibv_get_async_event(context, &event) == 0; event = {}) {
      seen.push_back(
          {event.event_type, is_named(event.event_type) ? owner_of(objects, event) : ""});
      ibv_ack_async_event(&event);
    }
    return describe(seen);
  });
}

void play(Objects& objects, const step::ExpectState& expect) {
  ibv_qp* qp = objects.qps.handle(expect.qp);
  expect_to_see(objects.world, expect.within, concat("the state of QP \"", expect.qp, "\""),
                std::string(words::qp_states().name(expect.state)),
                [&] { return std::string(words::qp_states().name(state_of(qp))); });
}

void play(Objects& objects, const step::ExpectPort& expect) {
  ibv_context* context = objects.context(expect.device);
  expect_to_see(objects.world, expect.within, concat("the state of port ", expect.port),
                ibv_port_state_str(expect.state), [&] {
                  ibv_port_attr port{};
                  check_call("ibv_query_port", ibv_query_port(context, expect.port, &port));
                  return ibv_port_state_str(port.state);
                });
}

void play(Objects& objects, const step::Write& write) {
  const std::vector<uint8_t> bytes = contents(write.bytes);
  const auto target = objects.regions.at(write.bytes.mr).part(write.bytes.offset, bytes.size());
  std::copy(bytes.begin(), bytes.end(), target.begin());
}

void play(Objects& objects, const step::ExpectMemory& expect) {
  const std::vector<uint8_t> wanted = contents(expect.bytes);
  const auto held = objects.regions.at(expect.bytes.mr).part(expect.bytes.offset, wanted.size());
  const auto flipped = [&] {
    uint64_t bits = 0;
    for (size_t index = 0; index < wanted.size(); ++index) {
      bits += std::popcount(static_cast<uint8_t>(wanted[index] ^ held[index]));
    }
    return bits;
  };
  objects.world.wait_for(expect.within, [&] { return flipped() == expect.flipped_bits; });
  objects.world.settle();
  if (flipped() == expect.flipped_bits) return;

  const std::string region = concat("region \"", expect.bytes.mr, "\"");
  if (expect.flipped_bits > 0) {
    throw Difference{"flipped bits in " + region, concat(expect.flipped_bits), concat(flipped())};
  }
  const size_t first =
      std::mismatch(wanted.begin(), wanted.end(), held.begin()).first - wanted.begin();
  throw Difference{concat(region, " at offset ", expect.bytes.offset + first),
                   in_hex(wanted, first) + "...", in_hex(held, first) + "..."};
}

void play(Objects& objects, const step::ExpectCounter& expect) {
  objects.world.settle();
  const uint64_t value = objects.world.counter(expect.device, expect.counter);
  if (value >= expect.min && value <= expect.max) return;
  throw Difference{
      concat("the counter ", words::counters().name(static_cast<uint32_t>(expect.counter))),
      expect.max == UINT64_MAX ? concat("at least ", expect.min)
                               : concat("from ", expect.min, " to ", expect.max),
      concat(value)};
}

}  // namespace sv::tools::replay
