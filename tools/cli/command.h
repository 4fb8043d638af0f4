// A subcommand as plain data. The parser, the man page and the completions are made from it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sv::tools {

// Where a parsed value goes. A bool is a flag, and a vector makes the option repeatable.
using Binding = std::variant<bool*, std::string*, std::optional<std::string>*,
                             std::vector<std::string>*, uint64_t*, std::optional<uint64_t>*>;

struct Option {
  std::string names;  // "--trace" or "-v,--verbose"; a positional has no dash: "FILE"
  std::string value;  // what help calls the value; "FILE" and "DIR" are completed as such
  std::string help;
  Binding target;
  std::vector<std::string> choices;  // empty: any value
  bool required = false;

  bool is_named() const { return names.starts_with('-'); }
  bool takes_value() const { return !std::holds_alternative<bool*>(target); }
  std::vector<std::string> spellings() const {
    const size_t comma = names.find(',');
    if (comma == std::string::npos) return {names};
    return {names.substr(0, comma), names.substr(comma + 1)};
  }
};

struct Example {
  std::string purpose;
  std::string line;
};

// The bound variables must outlive the Command: let `run` hold them in a shared_ptr.
struct Command {
  std::string name;
  std::string summary;      // one line, without a full stop
  std::string description;  // paragraphs, with an empty line between them
  std::vector<Example> examples;
  std::vector<Option> options;
  // If set, receives the words after "--", or from the first that is not an option, untouched.
  std::vector<std::string>* program = nullptr;
  std::function<int()> run;  // returns the exit status, or throws Error
};

// The commands that the tools' folders declare with shadowverbs_add_tool(COMMANDS ...).
std::vector<Command> all_commands();

}  // namespace sv::tools
