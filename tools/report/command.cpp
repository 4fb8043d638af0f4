// `shadowverbs report`
#include "tools/cli/command.h"

#include <cstdio>
#include <memory>

#include "tools/report/formats/files.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

struct Arguments {
  std::string input;
  std::optional<std::string> output;
};

int show(const Arguments& arguments) {
  const Report report = load_report(arguments.input);
  if (arguments.output) {
    save_report(report, *arguments.output);
    return 0;
  }
  std::string text = printable(report.command + ": " + verdict_of(report)) + "\n";
  for (const std::string& problem : report.problems) text += printable(problem) + "\n";
  text += evidence_text(report);
  if (!report.repeat.empty()) text += "To repeat it: " + printable(report.repeat) + "\n";
  std::fputs(text.c_str(), stdout);
  return 0;
}

}  // namespace

Command report_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "report",
      .summary = "Print a stored JSON report, or turn it into a page",
      .description =
          "Reads what `run --report FILE.json` wrote, in this release or an earlier one.",
      .examples = {{"Read the report that CI kept", "shadowverbs report run.json"},
                   {"Make the page from it", "shadowverbs report run.json -o run.html"}},
      .options = {{"FILE", "FILE", "A JSON report", &arguments->input, {}, true},
                  {"-o,--output", "FILE", "Write FILE.html or FILE.json instead of printing",
                   &arguments->output}},
      .run = [arguments] { return show(*arguments); },
  };
}

}  // namespace sv::tools
