#include <cstdio>
#include <memory>

#include "tools/cli/installation.h"
#include "tools/doctor/examinations.h"
#include "tools/run/run.h"

namespace sv::tools {
namespace {

using Level = Diagnosis::Level;

struct DoctorOptions {
  bool here = false;
  std::optional<std::string> wire;
  std::vector<std::string> programs;
};

// False on a problem.
bool show(const char* subject, const std::function<Diagnosis()>& examine) {
  Diagnosis diagnosis{};
  try {
    diagnosis = examine();
  } catch (const std::exception& failure) {
    diagnosis = {Level::problem, failure.what()};
  }
  constexpr std::array kLevels{"ok", "warning", "PROBLEM"};
  std::printf("%-8s %-14s %s\n", kLevels[static_cast<size_t>(diagnosis.level)], subject,
              diagnosis.found.c_str());
  if (!diagnosis.remedy.empty()) std::printf("%-23s to mend: %s\n", "", diagnosis.remedy.c_str());
  std::fflush(stdout);
  return diagnosis.level != Level::problem;
}

// The real thing, from end to end: `doctor --here` on a new fabric.
Diagnosis try_a_run() {
  const int status = run({.command = {executable_path(), "doctor", "--here"},
                          .timeout = std::chrono::minutes(1),
                          .repeat = ""});
  if (status != 0) return {Level::problem, "a trial ended with status " + std::to_string(status)};
  return {Level::ok, "works, with the libraries in " + library_folder().string()};
}

int doctor(const DoctorOptions& options) {
  if (options.here) return show("devices", examine_devices) ? 0 : 1;
  bool is_well = show("rdma-core", examine_libibverbs);
  is_well &= show("librdmacm", examine_librdmacm);
  is_well &= show("shared memory", examine_shared_memory);
  is_well &= show("peer memory", examine_peer_memory);
  is_well &= show("run", try_a_run);
  if (options.wire) is_well &= show("wire", [&] { return examine_wire(*options.wire); });
  for (const std::string& program : options.programs) {
    is_well &= show("program", [&] { return examine_program(program); });
  }
  return is_well ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  return {
      .name = "doctor",
      .summary = "Check this machine, and say how to mend what is wrong",
      .description =
          "It looks at rdma-core's release, the room in shared memory and how another process's "
          "memory can be reached, and then opens a device. The exit status is 1 if there is a "
          "problem, and 0 if there are only warnings.",
      .examples = {{"Check the machine", "shadowverbs doctor"},
                   {"And whether a program can be served", "shadowverbs doctor ./my_test"},
                   {"Find where a launcher loses the device",
                    "shadowverbs run -- mpirun -n 1 shadowverbs doctor --here"}},
      .options = {{"PROGRAM", "FILE", "Programs to check too", &options->programs},
                  {"--wire", "INTERFACE", "Check this interface and its UDP port too",
                   &options->wire},
                  {"--here", "", "Only open the devices that this environment gives",
                   &options->here}},
      .run = [options] { return doctor(*options); },
  };
}

}  // namespace sv::tools
