#include "tools/run/fabrics/environment.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "sim/fabric/fabric.h"
#include "sim/fabric/host_files.h"
#include "tools/cli/error.h"
#include "tools/cli/installation.h"

namespace sv::tools {
namespace {

constexpr std::string_view kPreload = "/libshadowverbs-preload.so";
constexpr std::string_view kDriver = "/libshadowverbs";
constexpr std::string_view kSuppressions = "/shadowverbs-tsan.supp";
constexpr std::string_view kLinkOrder = "verify_asan_link_order=0";

// The list in `variable`, without the items that end in `ours`.
std::string others_in(const char* variable, std::string_view separators, std::string_view ours) {
  const char* const value = std::getenv(variable);
  std::string_view rest = value != nullptr ? value : "";
  std::string others;
  while (!rest.empty()) {
    const std::string_view item = rest.substr(0, rest.find_first_of(separators));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    if (!item.empty() && !item.ends_with(ours)) others.append(others.empty() ? "" : ":") += item;
  }
  return others;
}

std::string join(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

bool can_be_listed(const std::string& path) {
  return path.find_first_of(" :;,$") == std::string::npos;
}

// The loaders' lists have no quoting, so an awkward prefix is reached through a link.
std::string listable_library_folder(const std::string& fabric_folder) {
  std::string folder = library_folder();
  for (const std::string& file : {folder + std::string(kPreload), folder + "/libshadowverbs.so"}) {
    if (access(file.c_str(), R_OK) != 0) throw system_error("the installation lacks " + file);
  }
  if (can_be_listed(folder)) return folder;
  std::string link = fabric_folder + "/lib";
  if (!can_be_listed(link)) throw Error("LD_PRELOAD can name neither " + folder + " nor " + link);
  // A kept fabric may outlast the installation that made its link.
  const std::string draft = link + "-" + std::to_string(getpid());
  if (symlink(folder.c_str(), draft.c_str()) != 0 || rename(draft.c_str(), link.c_str()) != 0) {
    throw system_error("cannot make " + link);
  }
  return link;
}

// Those of a cluster that we are in do not hold on another fabric.
std::vector<Setting> with_no_host(std::vector<Setting> settings) {
  for (const char* name : {sim::kHostVariable, kHostFileVariable, kLauncherVariable}) {
    if (std::getenv(name) != nullptr) settings.push_back({name, ""});
  }
  return settings;
}

}  // namespace

std::vector<Setting> settings_to_enter(const std::string& fabric_folder) {
  const std::string libraries = listable_library_folder(fabric_folder);
  return with_no_host({
      {sim::kFabricVariable, fabric_folder},
      {"SYSFS_PATH", fabric_folder + "/sys"},
      {"RDMAV_DRIVERS",
       join(libraries + std::string(kDriver), others_in("RDMAV_DRIVERS", ":;", kDriver))},
      // Last, as a preloaded sanitizer or allocator needs to be first.
      {"LD_PRELOAD",
       join(others_in("LD_PRELOAD", ": ", kPreload), libraries + std::string(kPreload))},
      // For a program that has an __asan_default_options() of its own, which hides ours.
      {"ASAN_OPTIONS", join(std::string(kLinkOrder), others_in("ASAN_OPTIONS", ":", kLinkOrder))},
      // First, so that a file of the user's own takes its place.
      {"TSAN_OPTIONS", join("suppressions=" + libraries + std::string(kSuppressions),
                            others_in("TSAN_OPTIONS", ":", kSuppressions))},
  });
}

Setting setting_for_run(uint32_t run) {
  const char* const outer = std::getenv(sim::kRunsVariable);
  return {sim::kRunsVariable,
          std::to_string(run) + (outer != nullptr ? "," + std::string(outer) : "")};
}

std::vector<Setting> settings_to_leave() {
  return with_no_host({
      {sim::kFabricVariable, ""},
      {"SYSFS_PATH", ""},
      {"RDMAV_DRIVERS", others_in("RDMAV_DRIVERS", ":;", kDriver)},
      {"LD_PRELOAD", others_in("LD_PRELOAD", ": ", kPreload)},
      {"ASAN_OPTIONS", others_in("ASAN_OPTIONS", ":", kLinkOrder)},
      {"TSAN_OPTIONS", others_in("TSAN_OPTIONS", ":", kSuppressions)},
  });
}

}  // namespace sv::tools
