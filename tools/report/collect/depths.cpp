#include "tools/report/collect/depths.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tools/report/collect/events.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

constexpr size_t kMostSeries = 12;
constexpr size_t kMostSamples = 300;

struct Change {
  sim::Time time;
  uint32_t depth;
  uint32_t gaps_before;
};

struct History {
  sim::Subject subject;
  sim::Queue queue;
  std::vector<Change> changes;
  bool has_posts = false;  // a QP on an SRQ has completions only
};

std::vector<History> histories(std::span<const sim::LoggedEvent> events) {
  std::map<std::pair<uint64_t, sim::Queue>, History> by_queue;
  uint32_t gaps = 0;
  uint64_t expected = events.front().sequence;
  for (const sim::LoggedEvent& event : events) {
    if (std::exchange(expected, event.sequence + 1) != event.sequence) ++gaps;
    const std::optional<sim::Queue> queue = queue_of(event);
    if (!queue) continue;
    History& history = by_queue[{key_of(event.subject), *queue}];
    history.subject = event.subject;
    history.queue = *queue;
    history.changes.push_back({event.time, event.depth, gaps});
    history.has_posts |=
        event.kind == sim::EventKind::post_send || event.kind == sim::EventKind::post_receive;
  }
  std::vector<History> all;
  for (auto& [key, history] : by_queue) {
    if (history.has_posts) all.push_back(std::move(history));
  }
  return all;
}

DepthSeries sampled(const Origin& origin, const History& history) {
  const bool shared = history.subject.qp == 0;
  DepthSeries series{origin.who(history.subject), history.queue == sim::Queue::send ? "send"
                                                  : shared ? "shared receive"
                                                           : "receive"};
  const size_t stride = history.changes.size() / kMostSamples + 1;
  uint32_t gaps = history.changes.front().gaps_before;
  size_t in_sample = stride;
  for (const Change& change : history.changes) {
    const bool after_gap = std::exchange(gaps, change.gaps_before) != change.gaps_before;
    if (in_sample == stride || after_gap) {
      series.samples.push_back({origin.elapsed(change.time), change.depth, 0, 0, after_gap});
      in_sample = 0;
    }
    ++in_sample;
    DepthSample& sample = series.samples.back();
    sample.last = change.depth;
    sample.low = std::min(sample.low, sample.last);
    sample.high = std::max(sample.high, sample.last);
    series.peak = std::max(series.peak, sample.last);
  }
  return series;
}

bool is_on_a_ladder(const Report& report, sim::Subject subject) {
  return std::ranges::any_of(report.ladders, [&](const Ladder& ladder) {
    return std::ranges::any_of(ladder.sides, [&](const Who& who) {
      return who.process == subject.process && who.qp == subject.qp;
    });
  });
}

}  // namespace

void add_depths(Report& report, const Origin& origin, std::span<const sim::LoggedEvent> events) {
  if (events.empty()) return;
  std::vector<History> all = histories(events);
  if (all.size() > kMostSeries) {
    std::ranges::stable_sort(all, std::greater(), [&](const History& history) {
      return std::pair(is_on_a_ladder(report, history.subject), history.changes.size());
    });
    report.left_out.push_back(
        "The depths of " + counted(all.size() - kMostSeries, "quieter queue") + " are not drawn.");
    all.resize(kMostSeries);
  }
  for (const History& history : all) report.depths.push_back(sampled(origin, history));
}

}  // namespace sv::tools
