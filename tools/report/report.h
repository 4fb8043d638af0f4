// The account of one run. The JSON, the text and the page are all made from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sv::tools {

inline constexpr uint64_t kReportVersion = 1;

// What could not be found out is empty, or 0.
struct StackFrame {
  std::string module;
  uint64_t offset = 0;
  std::string function;
  std::string file;
  uint64_t line = 0;
  // These two are not stored.
  uint64_t position = 0;    // lines from the start of the function, or bytes if there are no lines
  bool takes_text = false;  // the function has a string among its parameters
};
using CallStack = std::vector<StackFrame>;  // innermost first

struct RelatedPlace {
  std::string label;
  StackFrame frame;
  CallStack callers;
};

// Processes are numbered by first use of the fabric and QPs by creation, both from 1.
struct Who {
  uint64_t process = 0;
  std::string program;
  uint64_t qp = 0;
  std::string rank;  // as its launcher numbers it
  std::string host;

  bool operator==(const Who&) const = default;
};

// An explanation or a finding, with its repeats folded in. Times count from the run's start.
struct Remark {
  std::string kind;  // refusal, failure, loss, hint or freedom; finding or note
  std::string id;    // of a finding or a note
  std::string text;
  std::string fix;
  bool injected = false;
  bool suppressed = false;
  Who who;
  uint64_t count = 1;
  uint64_t time_ns = 0;
  CallStack stack;
  std::vector<RelatedPlace> related;
  std::string bug;       // of a finding: see bug_id()
  bool went_on = false;  // after a refusal: it may have been only a probe

  bool fails_run() const { return kind == "finding" && !suppressed; }
};

// How a process that used the device ended.
struct Ending {
  Who who;
  uint64_t pid = 0;
  // exited; crashed; ended, in a way that was not seen; or running, when the run was over or began
  // to stop it
  std::string how;
  uint64_t status = 0;  // as a shell gives it, if it exited or a signal is known
  uint64_t time_ns = 0;
  std::string signal;  // SIGSEGV and the like, or AddressSanitizer
  std::string thread;
  CallStack stack;   // of the crash, or of a failing exit
  StackFrame place;  // the frame that names the bug
  std::string bug;
  bool deliberate = false;  // the program's own abort() or assert()
  bool suppressed = false;

  bool has_crashed() const { return how == "crashed"; }
  bool has_failed() const { return how == "exited" && status != 0; }
};

// Threads of a stuck command that have the same stack.
struct ThreadGroup {
  std::vector<Who> processes;
  uint64_t pid = 0;  // of the first, as is `thread`
  std::string thread;
  uint64_t count = 0;
  std::string activity;  // completes "the thread ..."
  CallStack stack;
};

struct Hang {
  std::string bug;
  bool is_deadlock = false;     // nothing could ever have woken it
  bool may_await_peer = false;  // the likely culprit is neither at a lock nor inside a verb
  bool suppressed = false;
  std::vector<ThreadGroup> threads;  // the likely culprit first
};

// One rung of a ladder diagram.
struct Rung {
  uint64_t time_ns = 0;
  uint64_t side = 0;  // an index into Ladder::sides
  std::string kind;
  std::string text;
  bool failed = false;
  uint64_t repeats = 0;  // of the same packet or retry, left out
};

struct Ladder {
  std::string title;
  std::vector<Who> sides;  // one or two
  std::vector<Rung> rungs;
};

// The least and the most that a queue held, from `time_ns` until the next sample.
struct DepthSample {
  uint64_t time_ns = 0;
  uint64_t low = 0;
  uint64_t high = 0;
  uint64_t last = 0;
  bool after_gap = false;  // events were left out before it
};

struct DepthSeries {
  Who who;
  std::string queue;
  uint64_t peak = 0;
  std::vector<DepthSample> samples;
};

struct RuleAccount {
  uint64_t id = 0;
  std::string label;
  std::string text;  // as a trace has it
  uint64_t matched = 0;
  uint64_t fired = 0;
};

// A rule fired, on its `match`th match.
struct Decision {
  uint64_t rule = 0;
  std::string action;
  uint64_t process = 0;
  uint64_t qp = 0;
  uint64_t match = 0;
};

// A place at which a rule could fire, in the words of a trace.
struct SiteAccount {
  std::string on;
  std::string what;
  std::string qp_type;
  std::string program;
  std::string site;
  StackFrame frame;
  uint64_t count = 0;
  bool tears_down = false;  // it moves a QP to ERR or RESET
  std::string build;        // the build id of the frame's module
};

// The most that the command asked of the device in one respect.
struct DemandAccount {
  std::string name;
  uint64_t peak = 0;
};

struct LinkAccount {
  std::string device;
  uint64_t port = 0;
  uint64_t rail = 0;
  std::vector<std::string> addresses;
  bool is_active = false;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  uint64_t packets_lost = 0;
  std::vector<std::string> faults;
};

struct HostAccount {
  std::string name;
  std::string state;  // up, crashed or frozen
  std::vector<LinkAccount> links;
};

struct Report {
  std::string release;
  std::string command;
  std::string repeat;
  std::string verdict;  // passed, failed, crashed, timed-out or check-failed
  std::string cause;    // the first; empty if none is known
  uint64_t status = 0;
  uint64_t seed = 0;
  std::string schedule;
  uint64_t duration_ns = 0;
  std::vector<std::string> problems;
  std::vector<Remark> findings;
  std::vector<Remark> explanations;
  std::vector<std::string> waits;  // what each process and queue was waiting for at a time-out
  std::vector<RuleAccount> rules;
  std::vector<Decision> decisions;
  std::vector<SiteAccount> sites;
  uint64_t events_total = 0;
  uint64_t events_kept = 0;
  std::vector<Ladder> ladders;
  std::vector<DepthSeries> depths;
  std::vector<std::string> left_out;
  std::vector<Ending> endings;  // those with a time first, in its order
  Hang hang;
  std::vector<HostAccount> hosts;
  std::vector<DemandAccount> demands;  // kept with the sites
};

}  // namespace sv::tools
