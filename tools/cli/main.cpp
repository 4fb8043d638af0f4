// Parses the command line. No other file includes CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "tools/cli/command.h"
#include "tools/cli/error.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

using Words = std::vector<std::string>;

// CLI11 reads "[a,b]" as a list of two. Behind this mark, such a word stays whole.
constexpr char kVerbatim = '\1';

uint64_t parse_number(const Option& option, const std::string& text) {
  uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, number);
  if (failure != std::errc() || stop != end) {
    throw Error(option.names + ": '" + text + "' is not a whole number from 0");
  }
  return number;
}

struct Store {
  const Option& option;
  const std::string& text;

  void operator()(bool* flag) const { *flag = true; }
  void operator()(std::string* word) const { *word = text; }
  void operator()(Words* words) const { words->push_back(text); }
  void operator()(uint64_t* number) const { *number = parse_number(option, text); }
  template <class Value>
  void operator()(std::optional<Value>* value) const {
    (*this)(&value->emplace());
  }
};

void declare(CLI::App& app, const Option& option) {
  if (const auto* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag_callback(
        option.names, [set = *flag] { *set = true; }, option.help);
    return;
  }
  const auto store = [&option](const CLI::results_t& values) {
    for (const std::string& text : values) {
      std::visit(Store{option, text.substr(text.starts_with(kVerbatim) ? 1 : 0)}, option.target);
    }
    return true;
  };
  CLI::Option* const added = app.add_option(option.names, store, option.help);
  added->type_name(option.value)->required(option.required);
  if (!option.choices.empty()) added->transform(CLI::IsMember(option.choices, CLI::ignore_case));
  if (!std::holds_alternative<Words*>(option.target)) return;
  added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (added->get_positional()) added->expected(1, -1)->allow_extra_args();
}

std::string footer_of(const Command& command) {
  std::string text = command.description;
  if (command.examples.empty()) return text;
  text += text.empty() ? "Examples:" : "\n\nExamples:";
  for (const auto& [purpose, line] : command.examples) {
    text.append("\n  # ").append(purpose).append("\n  ").append(line);
  }
  return text;
}

void declare(CLI::App& parent, const Command& command) {
  CLI::App& app = *parent.add_subcommand(command.name, command.summary);
  app.footer(footer_of(command));
  for (const Option& option : command.options) declare(app, option);
  if (command.program == nullptr) return;
  // For the help alone: see take_program().
  app.add_option("COMMAND", CLI::callback_t(), "The program and its arguments, after --")
      ->expected(1, -1);
}

bool takes_value(const Command& command, const std::string& word) {
  return std::ranges::any_of(command.options, [&](const Option& option) {
    return option.takes_value() && std::ranges::count(option.spellings(), word) != 0;
  });
}

// CLI11 gives a meaning to some words ("[a,b]", "++") even after "--", so it never sees a
// program's.
void take_program(Words& words, const Command& command) {
  auto positionals = std::ranges::count(command.options, false, &Option::is_named);
  auto word = words.begin() + 1;
  for (; word != words.end() && *word != "--"; ++word) {
    if (!word->starts_with('-') && positionals-- == 0) break;
    if (takes_value(command, *word) && word + 1 != words.end()) ++word;
  }
  command.program->assign(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  words.erase(word, words.end());
}

// An unset shell variable must not make the next flag the value of the one before it.
void refuse_flags_as_values(const Words& words, const Command& command) {
  const auto is_flag = [&](const std::string& word) {
    return word.starts_with("--") ||
           std::ranges::any_of(command.options, [&](const Option& option) {
             return option.is_named() && std::ranges::count(option.spellings(), word) != 0;
           });
  };
  for (size_t index = 1; index + 1 < words.size() && words[index] != "--"; ++index) {
    if (!words[index].starts_with('-') || !takes_value(command, words[index])) continue;
    const std::string& value = words[++index];
    if (is_flag(value))
      throw Error(words[index - 1] + " needs a value, and is followed by " + value);
  }
}

[[noreturn]] void refuse_subcommand(const std::string& word, const std::vector<Command>& commands) {
  std::vector<std::string_view> names;
  names.reserve(commands.size());
  for (const Command& command : commands) names.push_back(command.name);
  throw Error(unknown("subcommand", word, names));
}

int dispatch(Words words) {
  const std::vector<Command> commands = all_commands();
  CLI::App app(SHADOWVERBS_DESCRIPTION, "shadowverbs");
  app.set_version_flag("--version", "shadowverbs " SHADOWVERBS_VERSION);
  app.footer("'shadowverbs SUBCOMMAND --help' has the options of each, with examples.");
  app.require_subcommand(0, 1);

  // Declaring every subcommand would double the work of a short run.
  const auto named = std::ranges::find(commands, words.empty() ? "" : words[0], &Command::name);
  if (named == commands.end()) {
    if (!words.empty() && !words[0].starts_with('-')) refuse_subcommand(words[0], commands);
    for (const Command& command : commands) declare(app, command);
  } else {
    declare(app, *named);
    if (named->program != nullptr) take_program(words, *named);
    refuse_flags_as_values(words, *named);
  }
  for (std::string& word : words) {
    if (word.starts_with('[') || word.starts_with(kVerbatim)) word.insert(0, 1, kVerbatim);
  }
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::Success& success) {
    std::ostringstream text;
    app.exit(success, text);
    std::puts(text.str().substr(0, text.str().find_last_not_of('\n') + 1).c_str());
    return 0;
  } catch (const CLI::ParseError& error) {
    std::string message = error.what();
    std::erase(message, kVerbatim);
    throw Error(message + " (see --help)");
  }
  if (named == commands.end()) {
    std::fprintf(stderr, "%s\n", app.help().c_str());
    return kExitOwnError;
  }
  return named->run();
}

void finish_output() {
  // An earlier write has failed, and its errno is lost. One more fails for the same reason.
  if (std::ferror(stdout) != 0) {
    std::fputc('\n', stdout);
    throw system_error("cannot write the output", std::fflush(stdout) != 0 ? errno : EIO);
  }
  if (std::fflush(stdout) != 0) throw system_error("cannot write the output");
}

}  // namespace
}  // namespace sv::tools

int main(int argc, char** argv) {
  try {
    std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    // Some launchers take the path of an ssh, and no more words.
    if (std::string_view(program_invocation_short_name) == "ssh") words.insert(words.begin(), "on");
    const int status = sv::tools::dispatch(words);
    if (status == 0) sv::tools::finish_output();
    return status;
  } catch (const std::exception& failure) {
    std::fflush(stdout);
    std::fprintf(stderr, "shadowverbs: %s\n", failure.what());
    const auto* const error = dynamic_cast<const sv::tools::Error*>(&failure);
    return error != nullptr ? error->status() : sv::tools::kExitOwnError;
  }
}
