#include "tools/report/collect/endings.h"

#include <csignal>
#include <cstring>

#include "sim/os/system.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/places.h"

namespace sv::tools {
namespace {

// The process's own pid may be one of another namespace, so the fabric is asked first.
bool is_running(const sim::Fabric& fabric, const sim::LifeRecord& life) {
  bool holds_device = false;
  fabric.for_each_process([&](sim::ProcessId id) {
    holds_device = holds_device || (fabric.is_alive(id) && fabric.process(id).order == life.order);
  });
  const char state = sim::os::thread_state(life.pid, life.pid);
  return holds_device || (state != 0 && state != 'Z' && state != 'X');
}

// When libc aborts over a damaged heap or stack, the program has called something else.
bool is_own_abort(const CallStack& stack) {
  return !stack.empty() &&
         std::ranges::any_of(
             std::array{"abort", "assert", "raise", "gsignal", "throw", "terminate"},
             [&](const char* part) {
               return stack.front().function.find(part) != std::string::npos;
             });
}

void add_crash(Ending& ending, const sim::Crash& crash, Symbols& symbols) {
  const char* const name = sigabbrev_np(crash.signal);
  ending.how = "crashed";
  ending.status = crash.signal == 0 ? 0 : kExitSignalBase + crash.signal;
  ending.signal =
      crash.signal == 0 ? "AddressSanitizer" : sim::concat("SIG", name != nullptr ? name : "");
  if (!ending.who.program.starts_with(crash.thread.view())) ending.thread = crash.thread.view();
  ending.stack = from_program(symbols.whole_stack(crash.stack, crash.signal != 0));
  ending.deliberate = crash.signal == SIGABRT && is_own_abort(ending.stack);
  ending.place = place_in(ending.stack, crash.signal == SIGABRT);
  ending.bug = bug_id("crash", ending.place, ending.who.program);
}

void add_exit(Ending& ending, const sim::LifeRecord& life, Symbols& symbols) {
  ending.how = "exited";
  ending.status = life.exit_status;
  ending.stack = from_program(symbols.whole_stack(life.exit_stack, false));
  // A return from main leaves no frame of the program's.
  if (std::ranges::all_of(ending.stack, is_runtime)) ending.stack.clear();
  ending.place = place_in(ending.stack, true);
  if (!ending.stack.empty()) ending.bug = bug_id("failure", ending.place);
}

}  // namespace

std::vector<Ending> read_endings(const Origin& origin, Symbols& symbols,
                                 const Suppressions& suppressions) {
  std::vector<Ending> endings;
  for (const sim::LifeRecord* life : origin.lives()) {
    Ending ending{who_is(*life), static_cast<uint64_t>(life->pid.load())};
    // A handler that is still at work on a crash is seldom going to mend it.
    if (life->crash.state != sim::Crash::State::none) {
      add_crash(ending, life->crash, symbols);
      ending.time_ns = origin.elapsed(life->crash.time);
      ending.suppressed = suppressions.accepts("crash", ending.bug, ending.stack);
    } else if (life->order == 0) {
      continue;
    } else if (const sim::Time exited = life->exited_at; exited != sim::Time{}) {
      add_exit(ending, *life, symbols);
      ending.time_ns = origin.elapsed(exited);
    } else {
      ending.how = is_running(origin.fabric, *life) ? "running" : "ended";
    }
    endings.push_back(std::move(ending));
  }
  std::ranges::stable_sort(endings, {}, [](const Ending& ending) { return ending.time_ns - 1; });
  return endings;
}

}  // namespace sv::tools
