// A report as a terminal shows it. Each function that gives whole lines ends them.
#pragma once

#include <span>
#include <string>

#include "sim/os/text.h"
#include "tools/report/report.h"

namespace sv::tools {

using sim::counted;

// Control characters in a program's name or a stored report must not reach the terminal.
std::string printable(std::string_view text);

std::string describe(const Who& who);
std::string describe(std::span<const Who> processes);
std::string describe(const StackFrame& frame);
std::string headline(const Remark& remark);
std::string headline(const Ending& ending);
std::string verdict_of(const Report& report);

// These give whole lines.
std::string remark_text(const Remark& remark);
std::string explanations_text(std::span<const Remark> explanations);
std::string endings_text(std::span<const Ending> endings);
std::string waits_text(const Report& report);
std::string last_events_text(const Report& report);
std::string tally_text(const Report& report);
std::string problems_text(const Report& report);

// Findings, explanations, endings, waits and last events, without the verdict.
std::string evidence_text(const Report& report);

// Indents each line of `text`.
std::string indent(std::string_view text, std::string_view margin);

}  // namespace sv::tools
