// Runs commands for tests, with a time limit and captured output.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sv::test {

using Words = std::vector<std::string>;

struct Launch {
  std::chrono::seconds timeout{120};
  Words environment;   // "NAME=value" sets, and "NAME" unsets
  std::string folder;  // the working folder; empty: the test's own
  std::string input;
  // When the tests run as root, run as nobody, provided that nobody can reach the build tree.
  bool unprivileged = false;
};

// INFO(result) shows all of it when a check fails.
struct Result {
  std::string command;
  int status = 0;  // as a shell gives it: 128 + the signal if it was killed
  bool timed_out = false;
  std::string out;
  std::string err;

  bool printed(std::string_view text) const;  // on either stream
};
std::ostream& operator<<(std::ostream& stream, const Result& result);

// A command in a process group of its own, which is killed with this object.
class Process {
 public:
  explicit Process(const Words& command, const Launch& launch = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running() const;
  void signal(int number) const;
  Result so_far() const;

  // False if the command ends, or its time runs out, first.
  bool wait_until(const std::function<bool()>& condition) const;
  bool wait_for_output(std::string_view text) const;

  Result wait();

 private:
  std::string command_;
  std::chrono::steady_clock::time_point deadline_;
  int out_;
  int err_;
  pid_t pid_;
  std::optional<Result> result_;
};

Result run(const Words& command, const Launch& launch = {});

// The words of `shadowverbs ARGUMENTS...`, and of `shadowverbs run OPTIONS... -- COMMAND...`.
Words shadowverbs(const Words& arguments);
Words on_device(const Words& command, const Words& options = {});

bool is_installed(const std::string& program);

}  // namespace sv::test
