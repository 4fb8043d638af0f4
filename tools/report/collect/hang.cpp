#include "tools/report/collect/hang.h"

#include <map>
#include <ranges>
#include <tuple>

#include "sim/os/system.h"
#include "sim/os/text.h"
#include "tools/report/collect/held_threads.h"
#include "tools/report/formats/text.h"
#include "tools/report/places.h"

namespace sv::tools {
namespace {

constexpr size_t kMostThreads = 4096;
constexpr size_t kSamples = 16;

// The more suspect first.
enum class Activity : uint8_t { in_verb, at_lock, stopped, busy, asleep, joining, awaiting_child };
constexpr std::array kActivities{
    "is blocked inside a verb", "waits for a lock", "is stopped",
    "runs in a loop",           "is asleep",        "waits for a thread to end",
    "waits for a child process"};

struct Thread {
  Task task;
  Who who;
  Activity activity = Activity::asleep;
  CallStack stack;
  bool is_idle = false;
  bool met_a_failure = false;
};

bool calls_any(std::span<const StackFrame> frames, std::initializer_list<const char*> parts) {
  return std::ranges::any_of(frames, [&](const StackFrame& frame) {
    return std::ranges::any_of(parts, [&](const char* part) {
      return frame.function.find(part) != std::string::npos ||
             file_name(frame.module).starts_with(part);
    });
  });
}

bool is_busy(const Task& task) {
  return task.state == 'R' || task.call == SYS_nanosleep || task.call == SYS_clock_nanosleep;
}

void classify(Thread& thread, std::span<const Task> all) {
  const Task& task = thread.task;
  const std::span<const StackFrame> runtime(
      thread.stack.cbegin(), std::ranges::find_if_not(std::as_const(thread.stack), is_runtime));
  // pthread_join sleeps on a word that holds the other thread's id.
  const bool joins = std::ranges::any_of(all, [&](const Task& other) {
    return other.process == task.process && static_cast<uint64_t>(other.id) == task.arguments[2];
  });
  if (task.state == 'T' || task.state == 't') {
    thread.activity = Activity::stopped;
  } else if (is_busy(task)) {
    thread.activity = Activity::busy;
  } else if (task.waits_for_child()) {
    thread.activity = Activity::awaiting_child;
  } else if (task.call == SYS_futex) {
    thread.activity = calls_any(runtime, {"libibverbs", "librdmacm", "libshadowverbs.so"})
                          ? Activity::in_verb
                      : calls_any(runtime, {"mutex_lock", "rwlock_"}) ? Activity::at_lock
                      : joins                                         ? Activity::joining
                                                                      : Activity::asleep;
  }
  // A helper that waits for events, or for work, does so in a healthy program too.
  thread.is_idle = task.id != task.process && task.state == 'S' &&
                   thread.activity >= Activity::busy && !calls_any(runtime, {"ibv_get_cq_event"});
  thread.stack = from_program(thread.stack);
}

// A loop is seen at another place each time. Its own function is the innermost that two samples in
// three lie within, and it is shown at the commonest line.
CallStack loop_of(std::vector<CallStack> samples) {
  const size_t enough = (2 * samples.size() + 2) / 3;
  const auto keep_commonest = [&](size_t depth, auto key, size_t least) {
    std::map<std::string, std::vector<CallStack>> by_key;
    for (const CallStack& stack : samples) {
      const StackFrame* frame =
          depth < stack.size() ? &stack.rbegin()[static_cast<ptrdiff_t>(depth)] : nullptr;
      if (frame != nullptr && !is_runtime(*frame)) by_key[key(*frame)].push_back(stack);
    }
    const auto most =
        std::ranges::max_element(by_key, {}, [](auto& each) { return each.second.size(); });
    if (most == by_key.end() || most->second.size() < least) return false;
    samples = most->second;
    return true;
  };
  const auto function = [](const StackFrame& frame) {
    return frame.function.empty() ? describe(frame) : frame.function;
  };
  size_t depth = 0;
  while (keep_commonest(depth, function, enough)) ++depth;
  if (depth == 0) return samples.front();
  keep_commonest(
      depth - 1, [](const StackFrame& frame) { return describe(frame); }, 1);
  CallStack stack = from_program(samples.front());
  const bool ends_in_runtime = stack.size() == depth + 1 && is_runtime(stack.front());
  if (!ends_in_runtime) stack.erase(stack.begin(), stack.end() - static_cast<ptrdiff_t>(depth));
  for (StackFrame& frame : stack) frame.position = 0;
  return stack;
}

std::vector<Thread> look_at(std::span<const Task> tasks, Symbols& symbols) {
  HeldThreads held(tasks);
  std::vector<Thread> threads;
  std::vector<Task> busy;
  for (const Task& task : tasks) {
    threads.push_back({.task = task, .stack = symbols.whole_stack(held.stack_of(task))});
    classify(threads.back(), tasks);
    if (is_busy(task) && !threads.back().is_idle && !threads.back().stack.empty())
      busy.push_back(task);
  }
  std::map<pid_t, std::vector<CallStack>> samples;
  for (size_t round = 0; round < kSamples && !busy.empty(); ++round) {
    held.run_briefly(busy);
    for (const Task& task : busy) {
      CallStack stack = symbols.whole_stack(held.stack_of(task));
      if (!stack.empty()) samples[task.id].push_back(std::move(stack));
    }
  }
  for (Thread& thread : threads) {
    if (samples.contains(thread.task.id)) thread.stack = loop_of(samples[thread.task.id]);
  }
  return threads;
}

std::string stack_key(const Thread& thread) {
  std::string key = sim::concat(thread.who.program, static_cast<int>(thread.activity));
  for (const StackFrame& frame : thread.stack) key += describe(frame);
  return key;
}

// The last part makes the choice the same in every run.
auto suspicion(const Thread& thread) {
  const bool is_waiting_on_others = thread.activity >= Activity::joining;
  return std::tuple(thread.who.process == 0, is_waiting_on_others, thread.is_idle,
                    std::min(thread.activity, Activity::busy), !thread.met_a_failure,
                    thread.activity, stack_key(thread));
}

std::vector<ThreadGroup> folded(std::span<const Thread> threads) {
  std::vector<ThreadGroup> groups;
  std::map<std::string, size_t> places;
  std::set<std::pair<size_t, pid_t>> members;
  for (const Thread& thread : threads) {
    const auto [place, is_new] = places.try_emplace(stack_key(thread), groups.size());
    if (is_new) {
      groups.push_back({.pid = static_cast<uint64_t>(thread.task.process),
                        .thread = thread.task.id == thread.task.process ? "" : thread.task.name,
                        .activity = kActivities[static_cast<size_t>(thread.activity)],
                        .stack = thread.stack});
      if (thread.stack.empty())
        groups.back().activity += " (its stack cannot be read: ptrace was refused)";
      // A shell's frames say nothing about the hang.
      if (thread.who.process == 0 && thread.activity == Activity::awaiting_child)
        groups.back().stack.clear();
    }
    ThreadGroup& group = groups[place->second];
    ++group.count;
    if (members.emplace(place->second, thread.task.process).second)
      group.processes.push_back(thread.who);
  }
  return groups;
}

}  // namespace

Hang examine_hang(std::span<const pid_t> tree, const Origin& origin, Symbols& symbols,
                  std::span<const Remark> explanations) {
  std::vector<Task> tasks;
  std::map<pid_t, Who> names;
  for (const pid_t process : tree) {
    for (const Task& task : tasks_of(process)) {
      names.try_emplace(process, Who{.program = task.name});
      if (!task.is_the_devices() && tasks.size() < kMostThreads) tasks.push_back(task);
    }
  }
  for (const sim::LifeRecord* life : origin.lives()) names[life->pid] = who_is(*life);

  std::vector<Thread> threads = look_at(tasks, symbols);
  if (threads.empty()) return {};
  for (Thread& thread : threads) {
    thread.who = names[thread.task.process];
    thread.met_a_failure = std::ranges::any_of(explanations, [&](const Remark& remark) {
      return remark.who.process == thread.who.process &&
             (remark.injected || remark.kind == "failure");
    });
  }
  std::ranges::stable_sort(threads, {}, suspicion);
  const Thread& culprit = threads.front();
  return {.bug = bug_id("hang", place_in(culprit.stack), culprit.who.program),
          .may_await_peer = culprit.activity > Activity::at_lock,
          .threads = folded(threads)};
}

}  // namespace sv::tools
