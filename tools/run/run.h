// A whole run: make or join a fabric, start the command, watch it, and judge it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/report/options.h"
#include "tools/run/fabric_options.h"
#include "tools/run/pair.h"

namespace sv::tools {

struct RunOptions {
  std::vector<std::string> command;  // the client, if there is a server
  FabricOptions fabric;
  std::optional<Trace> trace;  // one made in memory: then only fabric.placement() is read
  PairOptions pair;
  ReportOptions report;
  std::optional<sim::Duration> timeout;
  // For `explore`: a deadlock is a time-out at once, and no process outlives the run.
  bool is_trial = false;
  // What a failing run prints as the way to repeat it. None: made from the above. Empty: nothing.
  std::optional<std::string> repeat;
};

// Returns the exit status, or throws Error if the command could not be started. It reaps every
// child of the calling process, and the command inherits the standard descriptors: to capture the
// output, or to make several runs at once, fork first.
int run(const RunOptions& options);

// The names in it that may be files to read.
std::vector<std::string> input_files(const RunOptions& options);

// `shadowverbs run` with these options, as a shell would take it.
std::string repeat_line(const RunOptions& options);
std::string repeat_words(const RunOptions& options);  // those after `run`

// Seconds, or a duration as a trace writes it. Throws Error.
sim::Duration parse_timeout(const std::string& text, const std::string& flag = "--timeout");

}  // namespace sv::tools
