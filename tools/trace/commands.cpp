// `shadowverbs validate` and `shadowverbs traces`.
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <memory>

#include "sim/os/text.h"
#include "tools/cli/command.h"
#include "tools/trace/files.h"
#include "tools/trace/format/devices.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

using sim::counted;

struct Validation {
  std::vector<std::string> files;
  bool print = false;
  bool profiles = false;
};

std::string judge(const std::string& file, const Validation& validation) {
  if (validation.profiles) {
    load_profile(file);
    return file + ": valid\n";
  }
  const Document document = find_trace(file);
  const Trace trace = parse_trace(document.text, document.source);
  if (validation.print) return write_trace(trace);
  return trace.source + ": valid: " + counted(trace.config.device_count(), "device") + ", " +
         counted(trace.rules.size(), "rule") + ", " + counted(trace.steps.size(), "step") + "\n";
}

int validate(const Validation& validation) {
  if (validation.print && validation.profiles)
    throw Error("--print is for traces, not --as-profile");
  int status = 0;
  std::vector<std::string> files;
  for (const std::string& name : validation.files)
    std::ranges::copy(with_folder_opened(name), std::back_inserter(files));
  for (const std::string& file : files) {
    try {
      std::cout << judge(file, validation);
    } catch (const TraceError& error) {
      std::cerr << error.what() << '\n';
      status = error.status();
    }
  }
  return status;
}

void list_shelf(Shelf shelf, std::string_view heading) {
  std::cout << heading << '\n';
  for (const ShippedFile& file : shipped(shelf)) {
    const std::string description = shelf == Shelf::profiles ? load_profile(file.path).description
                                                             : load_trace(file.path).description;
    std::cout << "  " << std::left << std::setw(30) << file.name << ' ' << description << '\n';
  }
}

struct Listing {
  std::optional<std::string> name;
  bool schema = false;
  bool names_only = false;
};

Document find_any_shipped(const std::string& name) {
  return is_shipped_profile(name) ? find_profile(name) : find_trace(name);
}

int list(const Listing& listing) {
  if (std::ranges::count(std::array{listing.name.has_value(), listing.schema, listing.names_only},
                         true) > 1) {
    throw Error("give only one of NAME, --names and --schema");
  }
  if (listing.schema) {
    std::cout << trace_schema();
  } else if (listing.name) {
    std::cout << find_any_shipped(*listing.name).text;
  } else if (listing.names_only) {
    for (const Shelf shelf : {Shelf::faults, Shelf::scenarios}) {
      for (const ShippedFile& file : shipped(shelf)) std::cout << file.name << '\n';
    }
  } else {
    list_shelf(Shelf::faults, "Faults, for `shadowverbs run --trace NAME`:");
    list_shelf(Shelf::scenarios, "\nScenarios, for `shadowverbs replay NAME`:");
    list_shelf(Shelf::profiles, "\nProfiles, for `--profile NAME`:");
  }
  return 0;
}

}  // namespace

Command validate_command() {
  const auto settings = std::make_shared<Validation>();
  return {
      .name = "validate",
      .summary = "Check traces without running them",
      .description =
          "Reads each trace, and gives the line, column and cause of its first mistake. "
          "The exit status is 125 if any has one.",
      .examples = {{"Check all of a project's traces", "shadowverbs validate tests/traces/*.json"},
                   {"See how a trace is understood", "shadowverbs validate --print packet-loss"}},
      .options =
          {{.names = "FILE",
            .value = "FILE",
            .help = "A file, a folder of them, a shipped name, JSON text, or - for standard input",
            .target = &settings->files,
            .required = true},
           {.names = "--print",
            .help = "Print each as strict JSON, without what is at its default",
            .target = &settings->print},
           {.names = "--as-profile",
            .help = "The files are device profiles",
            .target = &settings->profiles}},
      .run = [settings] { return validate(*settings); }};
}

Command traces_command() {
  const auto listing = std::make_shared<Listing>();
  return {.name = "traces",
          .summary = "List the shipped traces, scenarios and profiles, or print one",
          .description = "Wherever a trace or a profile is asked for, one of these names will do.",
          .examples = {{"List them all", "shadowverbs traces"},
                       {"Start a trace of your own", "shadowverbs traces packet-loss > mine.json"}},
          .options = {{.names = "NAME",
                       .value = "NAME",
                       .help = "Print this one, with its comments",
                       .target = &listing->name},
                      {.names = "--names",
                       .help = "List only the names of the traces and scenarios",
                       .target = &listing->names_only},
                      {.names = "--schema",
                       .help = "Print the JSON Schema of a trace",
                       .target = &listing->schema}},
          .run = [listing] { return list(*listing); }};
}

}  // namespace sv::tools
