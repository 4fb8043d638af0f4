#include "tools/report/collect/notes.h"

#include "sim/config/names.h"
#include "tools/report/places.h"

namespace sv::tools {
namespace {

constexpr auto kKindNames =
    std::to_array<std::string_view>({"refusal", "failure", "loss", "hint", "finding", "freedom"});

// Libraries learn what a device can do by being refused. A program that has made another object
// since, or that asked for a feature and did not give up at once, has got over it.
bool went_on(const sim::ReadNote& note, const sim::LifeRecord& life) {
  constexpr auto kTimeToGiveUp = std::chrono::seconds(1);
  if (note.kind != sim::NoteKind::refusal || note.injected) return false;
  if (life.last_made.load() > note.latest) return true;
  const bool has_crashed = life.crash.state != sim::Crash::State::none;
  const sim::Time end = has_crashed ? life.crash.time : life.exited_at.load();
  const bool gave_up = (has_crashed || life.exit_status != 0) && end - note.latest < kTimeToGiveUp;
  return !gave_up && note.text.view().find("EOPNOTSUPP") != std::string_view::npos;
}

}  // namespace

NoteReader::NoteReader(Origin origin, const ReportOptions& options, Symbols& symbols)
    : origin_(origin), options_(options), symbols_(symbols) {
  for (Table* table : {&findings_, &explanations_}) {
    for (const sim::ReadNote& note : table->read(origin_.fabric).notes) {
      table->earlier_counts[note.sequence] = note.count;
    }
  }
}

std::vector<NoteReader::OwnNote> NoteReader::of_this_run(Table& table) const {
  std::vector<OwnNote> own;
  std::vector<sim::ReadNote> notes = table.read(origin_.fabric).notes;
  // Another run of a shared fabric may have turned the checks on.
  if (notes.empty() || (&table == &findings_ && !options_.checks())) return own;
  const std::vector<const sim::LifeRecord*> lives = origin_.lives();
  for (sim::ReadNote& note : notes) {
    const uint64_t earlier = table.earlier_counts[note.sequence];
    note.count -= earlier;
    if (earlier != 0) note.first = note.latest;
    const sim::LifeRecord* maker = nullptr;
    for (const sim::LifeRecord* life : lives) {
      const bool is_better = maker == nullptr || life->order == note.subject.process;
      if (is_better && (life->*table.made).has(note.entry)) maker = life;
    }
    // A run that has no process of its own is there to check the others'.
    if (note.count != 0 &&
        (maker != nullptr || (lives.empty() && is_over_ && &table == &findings_)))
      own.push_back({note, maker});
  }
  return own;
}

void NoteReader::add_check(Remark& remark, sim::Check check) const {
  const sim::CheckInfo& info = sim::kChecks[static_cast<size_t>(check) % sim::kChecks.size()];
  const bool is_asked_for = (check == sim::Check::objects_leaked && options_.fail_on_leaks) ||
                            std::ranges::count(options_.fail_on, info.id) != 0;
  if (!info.fails_run && !is_asked_for) remark.kind = "note";
  remark.id = info.id;
  remark.fix = info.fix;
  remark.bug = bug_id(info.id, place_in(remark.stack), remark.who.program);
  remark.suppressed = is_suppressed(options_, info.id) ||
                      options_.suppressions.accepts(info.id, remark.bug, remark.stack);
}

Remark NoteReader::to_remark(const OwnNote& note, bool with_stack) {
  Remark remark{.kind = std::string(sim::name_in(kKindNames, note.kind)),
                .text = std::string(note.text.view()),
                .injected = note.injected,
                .who = note.life != nullptr ? who_is(*note.life) : origin_.who(note.subject),
                .count = note.count,
                .time_ns = origin_.elapsed(note.first),
                .went_on = note.life != nullptr && went_on(note, *note.life)};
  remark.who.qp = note.subject.qp;
  const bool is_finding = note.kind == sim::NoteKind::finding;
  if (!with_stack && !is_finding) return remark;
  remark.stack = symbols_.stack(note.stack);
  for (const auto& [label, frame] : note.related) {
    const CallStack stack = symbols_.stack_of(frame);
    if (stack.empty()) continue;
    remark.related.push_back(
        {std::string(label.view()), stack[0], {stack.begin() + 1, stack.end()}});
  }
  if (is_finding) add_check(remark, static_cast<sim::Check>(note.check));
  return remark;
}

bool NoteReader::is_urgent(const Remark& remark) const {
  if (remark.suppressed || remark.kind == "note") return false;
  return options_.verbose || remark.kind == "finding" || remark.kind == "hint";
}

std::vector<Remark> NoteReader::take_urgent() {
  std::vector<Remark> urgent;
  for (Table* table : {&explanations_, &findings_}) {
    for (const OwnNote& note : of_this_run(*table)) {
      if (table->taken.insert(note.sequence).second && is_urgent(to_remark(note, false))) {
        urgent.push_back(to_remark(note, true));
        urgent.back().went_on = false;  // it is too early to tell
      }
    }
  }
  std::ranges::stable_sort(urgent, {}, &Remark::time_ns);
  return urgent;
}

std::vector<Remark> NoteReader::remarks(Table& table, bool with_stacks) {
  std::vector<Remark> all;
  for (const OwnNote& note : of_this_run(table)) all.push_back(to_remark(note, with_stacks));
  return all;
}

std::vector<Remark> NoteReader::findings() { return remarks(findings_, true); }

std::vector<Remark> NoteReader::explanations(bool with_stacks) {
  return remarks(explanations_, with_stacks);
}

uint64_t NoteReader::left_out() const {
  return findings_.read(origin_.fabric).left_out + explanations_.read(origin_.fabric).left_out;
}

}  // namespace sv::tools
