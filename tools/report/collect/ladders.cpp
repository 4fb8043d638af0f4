#include "tools/report/collect/ladders.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/os/text.h"
#include "tools/report/collect/events.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::EventKind;
using sim::LoggedEvent;
using sim::Subject;
using Events = std::span<const LoggedEvent>;

constexpr size_t kMostLadders = 8;
constexpr size_t kRungsBefore = 24;
constexpr size_t kRungsAfter = 16;
constexpr size_t kCopiesShown = 2;

// A QP and its peer.
class Sides {
 public:
  // With no QP named, it is the one that the process used last before `index`.
  Sides(Events events, size_t index, Subject near) : near_(near) {
    for (size_t at = index; at-- > 0 && near_.qp == 0;) {
      const Subject subject = events[at].subject;
      if (near_.process == 0 || subject.process == near_.process) near_ = subject;
    }
    const auto learn = [&](const LoggedEvent& event) {
      if (event.peer.process == 0 || key_of(event.peer) == key_of(event.subject)) return;
      if (key_of(event.subject) == key_of(near_)) far_ = event.peer;
      if (key_of(event.peer) == key_of(near_)) far_ = event.subject;
    };
    for (size_t at = index; at-- > 0 && far_.process == 0;) learn(events[at]);
    for (size_t at = index; at < events.size() && far_.process == 0; ++at) learn(events[at]);
  }

  // What concerns a whole process, or the whole fabric, goes to the first side that fits.
  std::optional<uint64_t> side_of(Subject subject) const {
    if (subject.process == 0) return 0;
    if (subject.process == near_.process && (subject.qp == near_.qp || subject.qp == 0)) return 0;
    if (subject.process == far_.process && (subject.qp == far_.qp || subject.qp == 0)) return 1;
    return std::nullopt;
  }

  std::vector<Who> names(const Origin& origin) const {
    if (far_.process == 0) return {origin.who(near_)};
    return {origin.who(near_), origin.who(far_)};
  }

 private:
  Subject near_;
  Subject far_;
};

bool may_repeat(const LoggedEvent& event) {
  return event.kind == EventKind::request || event.kind == EventKind::response ||
         event.kind == EventKind::retry || event.kind == EventKind::dropped ||
         event.kind == EventKind::fault;
}

// Walks away from the focus. A storm of retries is folded, or it would hide what started it.
template <class Iterator>
std::vector<Rung> walk(const Origin& origin, const Sides& sides, Iterator at, const Iterator& end,
                       size_t most) {
  std::vector<Rung> rungs;
  std::map<std::tuple<uint64_t, EventKind, uint8_t, uint32_t>, std::vector<size_t>> copies;
  for (Iterator previous = at; at != end && rungs.size() < most; previous = at++) {
    const LoggedEvent& event = *at;
    const auto [low, high] = std::minmax(previous->sequence, event.sequence);
    if (high - low > 1) {
      rungs.push_back(
          {origin.elapsed(event.time), 0, "gap", counted(high - low - 1, "event") + " left out"});
    }
    const std::optional<uint64_t> side = sides.side_of(event.subject);
    if (!side) continue;
    if (may_repeat(event)) {
      auto& shown = copies[{*side, event.kind, event.code, event.psn.value()}];
      if (shown.size() == kCopiesShown) {
        ++rungs[shown.back()].repeats;
        continue;
      }
      shown.push_back(rungs.size());
    }
    rungs.push_back({origin.elapsed(event.time), *side, std::string(kind_name(event)),
                     describe(event), is_failure(event)});
  }
  return rungs;
}

std::vector<Rung> rungs_around(const Origin& origin, const Sides& sides, Events events,
                               size_t index) {
  const Events before = events.first(index);
  const Events after = events.subspan(index);
  std::vector<Rung> rungs = walk(origin, sides, before.rbegin(), before.rend(), kRungsBefore);
  std::ranges::reverse(rungs);
  for (Rung& rung : walk(origin, sides, after.begin(), after.end(), kRungsAfter)) {
    rungs.push_back(std::move(rung));
  }
  return rungs;
}

Subject subject_of(const Who& who) {
  return {static_cast<uint32_t>(who.process), static_cast<uint32_t>(who.qp)};
}

void mark(Ladder& ladder, const Remark& remark, uint64_t side) {
  const auto later = std::ranges::find_if(
      ladder.rungs, [&](const Rung& rung) { return rung.time_ns > remark.time_ns; });
  ladder.rungs.insert(later, {remark.time_ns, side, "remark", headline(remark), true});
}

std::vector<const Remark*> in_order_of_time(const Report& report) {
  std::vector<const Remark*> remarks;
  for (const auto* list : {&report.findings, &report.explanations}) {
    for (const Remark& remark : *list) {
      if (!remark.suppressed && remark.kind != "note" && remark.kind != "hint" &&
          remark.kind != "freedom") {
        remarks.push_back(&remark);
      }
    }
  }
  std::ranges::stable_sort(remarks, {}, &Remark::time_ns);
  return remarks;
}

}  // namespace

void add_ladders(Report& report, const Origin& origin, Events events) {
  if (events.empty()) return;
  std::vector<const Remark*> waiting = in_order_of_time(report);
  uint64_t without_events = 0;
  while (!waiting.empty() && report.ladders.size() < kMostLadders) {
    const Remark& focus = *waiting.front();
    const auto next = std::ranges::find_if(
        events, [&](const auto& event) { return origin.elapsed(event.time) > focus.time_ns; });
    const auto index = static_cast<size_t>(next - events.begin());
    const bool in_gap =
        next != events.end() && index != 0 && next->sequence != events[index - 1].sequence + 1;
    if (in_gap) {
      ++without_events;
      waiting.erase(waiting.begin());
      continue;
    }
    const Sides sides(events, index, subject_of(focus.who));
    Ladder ladder{headline(focus), sides.names(origin), rungs_around(origin, sides, events, index)};
    const uint64_t last = ladder.rungs.empty() ? 0 : ladder.rungs.back().time_ns;
    std::erase_if(waiting, [&](const Remark* remark) {
      const auto side = sides.side_of(subject_of(remark->who));
      const bool belongs = remark == &focus || (side && remark->time_ns <= last);
      if (belongs) mark(ladder, *remark, side.value_or(0));
      return belongs;
    });
    report.ladders.push_back(std::move(ladder));
  }
  if (const uint64_t undrawn = without_events + waiting.size()) {
    report.left_out.push_back("No ladder is drawn for " + counted(undrawn, "later failure") + ".");
  }

  const Sides sides(events, events.size(), {});
  Ladder ending{std::string(kEndingTitle), sides.names(origin),
                rungs_around(origin, sides, events, events.size())};
  report.ladders.push_back(std::move(ending));
}

}  // namespace sv::tools
