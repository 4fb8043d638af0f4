#include "sim/log/notes.h"

#include <algorithm>

#include "sim/log/event_log.h"
#include "sim/log/lives.h"
#include "sim/log/stack.h"
#include "sim/os/hash.h"

namespace sv::sim {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

// Skips each word that starts with a digit.
uint64_t hash_without_numbers(std::string_view text) {
  uint64_t hash = 0;
  bool in_number = false;
  for (const char character : text) {
    in_number = is_digit(character) || (in_number && character >= 'a' && character <= 'z');
    if (!in_number) hash = hash * 131 + static_cast<uint8_t>(character);
  }
  return hash;
}

template <class Table>
Notes read(const Table& table) {
  Notes result{.left_out = table.left_out};
  for (size_t index = 0; index < table.entries.size(); ++index) {
    const auto& entry = table.entries[index];
    if (entry.sequence == 0) continue;
    result.notes.push_back({entry.value, index, entry.sequence, entry.count, entry.latest});
  }
  std::ranges::sort(result.notes, {}, &ReadNote::sequence);
  return result;
}

}  // namespace

void note(Fabric& fabric, const NoteAbout& about, std::string_view text) {
  const ProcessRecord& process = fabric.process(about.owner);
  const Time now = fabric.now();
  if (about.kind == NoteKind::failure || about.kind == NoteKind::finding) mark_failure(fabric);
  LogHeader& log = fabric.header().log;
  auto& table = about.kind == NoteKind::finding ? log.findings : log.explanations;
  const uint64_t key = mix(about.kind, hash_without_numbers(text), hash_text(process.name.view()),
                           about.site.bits());
  const auto* const added = table.add(key, now, [&](Note& entry) {
    entry = {.kind = about.kind,
             .check = static_cast<uint8_t>(about.check),
             .injected = about.injected,
             .subject = {process.order, about.qp},
             .first = now,
             .program = process.name,
             .text = text,
             .stack = stack_of(fabric, about.site),
             .related = about.related};
    if (about.with_stack) capture_stack(fabric, entry.stack);
  });
  if (added == nullptr) return;
  LifeRecord& owner = life(fabric, process.life);
  (&table == &log.findings ? owner.findings : owner.explanations).add(added - table.entries.data());
}

void note_for_all(Fabric& fabric, std::string_view text) {
  fabric.for_each_process(
      [&](ProcessId id) { note(fabric, {.kind = NoteKind::loss, .owner = id}, text); });
}

Notes read_explanations(const Fabric& fabric) { return read(fabric.header().log.explanations); }

Notes read_findings(const Fabric& fabric) { return read(fabric.header().log.findings); }

}  // namespace sv::sim
