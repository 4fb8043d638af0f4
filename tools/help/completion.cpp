// `shadowverbs completion`. The shells' scripts only ask the command itself what can come next.
#include <algorithm>
#include <cstdio>
#include <memory>

#include "tools/cli/command.h"
#include "tools/cli/error.h"
#include "tools/trace/files.h"

namespace sv::tools {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kBash = R"sh(# bash completion for shadowverbs
_shadowverbs() {
  local current=${COMP_WORDS[COMP_CWORD]} line
  COMPREPLY=()
  while IFS= read -r line; do
    case $line in
      :files) compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current") ;;
      :programs) compopt -o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
      "$current"*) COMPREPLY+=("$line") ;;
    esac
  done < <("${COMP_WORDS[0]}" completion --next -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
}
complete -F _shadowverbs shadowverbs
)sh";

constexpr const char* kZsh = R"sh(#compdef shadowverbs
_shadowverbs() {
  local line
  for line in ${(f)"$(${words[1]} completion --next -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"}; do
    case $line in
      :files) _files ;;
      :programs) _command_names ;;
      *) compadd -- $line ;;
    esac
  done
}
if [[ $funcstack[1] == _shadowverbs ]]; then
  _shadowverbs "$@"
else
  compdef _shadowverbs shadowverbs
fi
)sh";

void add_values(const Option& option, Words& words) {
  words.insert(words.end(), option.choices.begin(), option.choices.end());
  const bool is_trace = option.names == "--trace" || option.names.starts_with("TRACE");
  const bool is_profile = option.names == "--profile";
  if (is_trace || is_profile) {
    for (const ShippedFile& file : shipped(is_trace ? Shelf::faults : Shelf::profiles)) {
      words.push_back(file.name);
    }
  }
  const std::string& kind = option.value.empty() ? option.names : option.value;
  if (is_trace || kind.starts_with("FILE") || kind.starts_with("DIR")) words.emplace_back(":files");
}

Words candidates(const Words& typed) {
  const std::vector<Command> commands = all_commands();
  auto command = commands.end();
  for (const std::string& word : typed) {
    if (word == "--") return {&word == &typed.back() ? ":programs" : ":files"};
    if (command == commands.end()) command = std::ranges::find(commands, word, &Command::name);
  }

  Words words{"--help"};
  if (command == commands.end()) {
    words.emplace_back("--version");
    for (const Command& each : commands) words.push_back(each.name);
    return words;
  }
  if (command->program != nullptr) words.emplace_back("--");
  for (const Option& option : command->options) {
    if (!option.is_named()) {
      add_values(option, words);
      continue;
    }
    const Words spellings = option.spellings();
    if (option.takes_value() && std::ranges::count(spellings, typed.back())) {
      words.clear();
      add_values(option, words);
      break;
    }
    words.insert(words.end(), spellings.begin(), spellings.end());
  }
  return words;
}

struct Request {
  bool next = false;
  Words words;
};

int complete(const Request& request) {
  if (request.next) {
    for (const std::string& word : candidates(request.words)) std::puts(word.c_str());
  } else if (request.words == Words{"bash"} || request.words == Words{"zsh"}) {
    std::fputs(request.words[0] == "bash" ? kBash : kZsh, stdout);
  } else {
    throw Error("name a shell: bash or zsh");
  }
  return 0;
}

}  // namespace

Command completion_command() {
  const auto request = std::make_shared<Request>();
  return {.name = "completion",
          .summary = "Print the completion script for bash or zsh",
          .examples = {{"Complete in this shell", "source <(shadowverbs completion bash)"}},
          .options = {{"--next", "", "List what can follow the words after --, for the scripts",
                       &request->next}},
          .program = &request->words,
          .run = [request] { return complete(*request); }};
}

}  // namespace sv::tools
