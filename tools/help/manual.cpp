// `shadowverbs manual`: the man page, made from the descriptions of the subcommands.
#include <cstdio>

#include "tools/cli/command.h"

namespace sv::tools {
namespace {

constexpr const char* kOpening = R"(.SH NAME
shadowverbs \- an RDMA device in user space that fails on demand
.SH SYNOPSIS
.B shadowverbs run
.RI [ options "] \-\- " command ...
.br
.B shadowverbs
.IR subcommand " [" options ]
.SH DESCRIPTION
.B shadowverbs
gives unmodified programs a verbs device and a connection manager, with no hardware, kernel module
or root. The stock libibverbs loads it as a provider. A JSON trace says which faults to inject.
.SH SUBCOMMANDS
)";

constexpr const char* kClosing = R"(.SH EXIT STATUS
That of the command, if it failed. Otherwise:
.TP
.B 66
The command passed, but a check or an expectation did not.
.TP
.B 124
Time ran out.
.TP
.B 125
An error of shadowverbs itself, such as a bad trace.
.TP
.BR 126 ", " 127
The command cannot be run, or was not found.
.SH ENVIRONMENT
.TP
.B SHADOWVERBS_TMPDIR
Where fabrics are kept, in place of /dev/shm.
.TP
.B SHADOWVERBS_PEER_MEMORY
If it is "file", peers are reached through /proc/PID/mem, and never by process_vm_writev.
If it is "map", every shared file that a peer has registered is mapped, though it could shrink.
.TP
.B SHADOWVERBS_FAST_PATH
If it is "off", small messages take the same path through the device as all others.
.TP
.B SHADOWVERBS_FABRIC_DIR
Set for the command: the folder of its fabric.
.SH FILES
.TP
.IR prefix /share/shadowverbs/traces
The shipped traces and profiles.
.TP
.IR prefix /share/doc/shadowverbs
The full manual.
.SH SEE ALSO
.BR ibv_devinfo (1),
.BR rping (1),
.BR rdma_cm (7)
)";

// One line of text, in which nothing is taken for a request.
std::string escape(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    switch (c) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '"':
        escaped += "\\(dq";
        break;
      case '\n':
        escaped += "\n\\&";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string paragraphs(std::string_view text) {
  std::string page;
  while (!text.empty()) {
    const std::string_view paragraph = text.substr(0, text.find("\n\n"));
    text.remove_prefix(std::min(paragraph.size() + 2, text.size()));
    page += ".PP\n" + escape(paragraph) + "\n";
  }
  return page;
}

std::string section(const Command& command) {
  const std::string name = "shadowverbs " + command.name;
  std::string page = ".SS " + escape(name) + "\n" + escape(command.summary) + ".\n";
  page += paragraphs(command.description);
  for (const Option& option : command.options) {
    page += ".TP\n\\fB" + escape(option.names) + "\\fR";
    if (option.is_named() && !option.value.empty()) page += " \\fI" + escape(option.value) + "\\fR";
    page += "\n" + escape(option.help);
    for (const std::string& choice : option.choices) {
      page += (&choice == option.choices.data() ? ": " : ", ") + escape(choice);
    }
    page += "\n";
  }
  for (const auto& [purpose, line] : command.examples) {
    page += ".PP\n" + escape(purpose) + ":\n.RS\n.EX\n" + escape(line) + "\n.EE\n.RE\n";
  }
  return page;
}

int print_manual() {
  std::puts(".TH SHADOWVERBS 1 \"\" \"shadowverbs " SHADOWVERBS_VERSION "\"\n.nh\n.ad l");
  std::fputs(kOpening, stdout);
  for (const Command& command : all_commands()) {
    std::fputs(section(command).c_str(), stdout);
  }
  std::fputs(kClosing, stdout);
  return 0;
}

}  // namespace

Command manual_command() {
  return {.name = "manual",
          .summary = "Print the man page",
          .examples = {{"Read it without installing it", "shadowverbs manual | man -l -"}},
          .run = print_manual};
}

}  // namespace sv::tools
