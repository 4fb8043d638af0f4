#include "tools/report/collect/notes.h"

#include "sim/config/names.h"

namespace sv::tools {
namespace {

constexpr auto kKindNames =
    std::to_array<std::string_view>({"refusal", "failure", "loss", "hint", "finding"});

}  // namespace

NoteReader::NoteReader(Origin origin, const ReportOptions& options, Symbols& symbols)
    : origin_(origin), options_(options), symbols_(symbols) {
  for (Table* table : {&findings_, &explanations_}) {
    for (const sim::ReadNote& note : table->read(origin_.fabric).notes) {
      table->earlier_counts[note.sequence] = note.count;
    }
  }
}

std::vector<sim::ReadNote> NoteReader::of_this_run(Table& table) const {
  std::vector<sim::ReadNote> notes = table.read(origin_.fabric).notes;
  for (sim::ReadNote& note : notes) {
    const uint64_t earlier = table.earlier_counts[note.sequence];
    note.count -= earlier;
    if (earlier != 0) note.first = note.latest;
  }
  // Another run of a shared fabric may have turned the checks on.
  std::erase_if(notes, [&](const sim::ReadNote& note) {
    return note.count == 0 || (note.kind == sim::NoteKind::finding && !options_.check);
  });
  return notes;
}

Remark NoteReader::to_remark(const sim::ReadNote& note, bool with_stack) {
  Remark remark{.kind = std::string(sim::name_in(kKindNames, note.kind)),
                .text = std::string(note.text.view()),
                .injected = note.injected,
                .who = {note.subject.process, std::string(note.program.view()), note.subject.qp},
                .count = note.count,
                .time_ns = origin_.elapsed(note.first)};
  if (note.kind == sim::NoteKind::finding) {
    const sim::CheckInfo& check = sim::kChecks[note.check % sim::kChecks.size()];
    if (!check.fails_run) remark.kind = "note";
    remark.id = check.id;
    remark.fix = check.fix;
    remark.suppressed = is_suppressed(options_, check.id);
  }
  if (!with_stack) return remark;
  remark.stack = symbols_.stack(note.stack);
  for (const auto& [label, frame] : note.related) {
    if (frame) remark.related.push_back({std::string(label.view()), symbols_.place(frame)});
  }
  return remark;
}

bool NoteReader::is_urgent(const Remark& remark) const {
  if (remark.suppressed || remark.kind == "note") return false;
  return options_.verbose || remark.kind == "finding" || remark.kind == "hint";
}

std::vector<Remark> NoteReader::take_urgent() {
  std::vector<Remark> urgent;
  for (Table* table : {&explanations_, &findings_}) {
    for (const sim::ReadNote& note : of_this_run(*table)) {
      if (table->taken.insert(note.sequence).second && is_urgent(to_remark(note, false))) {
        urgent.push_back(to_remark(note, true));
      }
    }
  }
  std::ranges::stable_sort(urgent, {}, &Remark::time_ns);
  return urgent;
}

std::vector<Remark> NoteReader::remarks(Table& table, bool with_stacks) {
  const std::vector<sim::ReadNote> notes = of_this_run(table);
  std::vector<sim::Frame> frames;
  for (const sim::ReadNote& note : notes) {
    frames.insert(frames.end(), note.stack.begin(), note.stack.end());
  }
  if (with_stacks) symbols_.look_up(frames);
  std::vector<Remark> all;
  all.reserve(notes.size());
  for (const sim::ReadNote& note : notes) all.push_back(to_remark(note, with_stacks));
  return all;
}

std::vector<Remark> NoteReader::findings(bool with_stacks) {
  return remarks(findings_, with_stacks);
}

std::vector<Remark> NoteReader::explanations(bool with_stacks) {
  return remarks(explanations_, with_stacks);
}

uint64_t NoteReader::left_out() const {
  return findings_.read(origin_.fabric).left_out + explanations_.read(origin_.fabric).left_out;
}

}  // namespace sv::tools
