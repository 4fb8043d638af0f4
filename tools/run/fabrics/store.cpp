#include "tools/run/fabrics/store.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "sim/fabric/fabric.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"
#include "tools/cli/error.h"
#include "tools/run/fabrics/survivors.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = 64;
constexpr size_t kLongestStore = 80;  // libibverbs has 256 bytes for a device's sysfs path

// In a user namespace many users are root, and they may all share one /dev/shm.
uid_t outer_user() {
  const uid_t user = geteuid();
  std::ifstream map("/proc/self/uid_map");
  for (uid_t inner = 0, outer = 0, count = 0; map >> inner >> outer >> count;) {
    if (user >= inner && user - inner < count) return outer + (user - inner);
  }
  return user;
}

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
}

bool is_valid_name(const std::string& name) {
  return !name.empty() && name.size() <= kLongestName && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, is_name_character);
}

bool has_live_process(const std::string& folder) {
  try {
    return tools::has_live_process(*sim::Fabric::open(folder));
  } catch (const sim::Error&) {
    return false;
  }
}

// The lock cannot be in the folder, which comes and goes under it.
FileLock lock_for(const fs::path& folder) {
  const uint64_t hash = sim::hash_text(folder.filename().native());
  return FileLock(folder.parent_path() / ".lock", static_cast<off_t>(hash >> 2));
}

}  // namespace

std::string store_folder() {
  const char* const chosen = std::getenv(kStoreVariable);
  const char* const usual = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
  const std::string parent = chosen != nullptr && chosen[0] != '\0' ? chosen : usual;
  const std::string remedy = std::string("; set ") + kStoreVariable + " to another folder";
  std::error_code failure;
  std::string folder =
      fs::canonical(parent, failure) / ("shadowverbs-" + std::to_string(outer_user()));
  if (failure) throw Error("cannot use " + parent + ": " + failure.message() + remedy);
  if (folder.size() > kLongestStore) {
    throw Error(folder + " is longer than " + std::to_string(kLongestStore) + " bytes" + remedy);
  }
  struct stat status {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    throw Error(system_error("cannot make " + folder).what() + remedy);
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw Error(folder + " must be a folder of your own with mode 0700" + remedy);
  }
  // The umask of the run that made it may have taken away the user's own rights.
  if ((status.st_mode & S_IRWXU) != S_IRWXU) chmod(folder.c_str(), S_IRWXU);
  return folder;
}

std::string fabric_folder(const std::string& name) {
  if (!is_valid_name(name)) {
    throw Error("'" + name + "' cannot name a fabric: use 1 to " + std::to_string(kLongestName) +
                " letters, digits, '_', '-' and '.', and start with neither of the last two");
  }
  return store_folder() + "/" + name;
}

std::vector<std::string> fabric_names() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(store_folder())) {
    std::error_code ignored;
    std::string name = entry.path().filename();
    if (is_valid_name(name) && entry.is_directory(ignored)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

FileLock lock_fabric(const std::string& folder) {
  FileLock lock = lock_for(folder);
  lock.take(FileLock::Mode::exclusive);
  return lock;
}

bool has_live_process(const sim::Fabric& fabric) {
  bool found = false;
  fabric.for_each_process([&](sim::ProcessId id) { found = found || fabric.is_alive(id); });
  return found;
}

bool is_in_use(const std::string& folder) {
  return !FileLock(folder + kReadersFile).try_take(FileLock::Mode::exclusive) ||
         has_live_process(folder) || has_survivors(folder);
}

void remove_fabric(const std::string& folder) {
  std::error_code ignored;
  // This first, so that what a killed remover leaves is never joined.
  fs::remove(folder + kReadyFile, ignored);
  fs::remove_all(folder, ignored);
}

void remove_if_abandoned(const std::string& folder) {
  if (!fs::exists(folder)) return;
  const bool is_kept = fs::exists(folder + kKeptFile) && fs::exists(folder + kReadyFile);
  if (!is_kept && !is_in_use(folder)) remove_fabric(folder);
}

std::unique_ptr<sim::Fabric> open_if_ready(const std::string& folder) {
  const FileLock lock = lock_fabric(folder);
  remove_if_abandoned(folder);
  return fs::exists(folder + kReadyFile) ? sim::Fabric::open(folder) : nullptr;
}

std::unique_ptr<sim::Fabric> open_named_fabric(const std::string& name) {
  if (auto fabric = open_if_ready(fabric_folder(name))) return fabric;
  const std::vector<std::string> names = fabric_names();
  throw Error(unknown("fabric", name, {names.begin(), names.end()}) +
              " (`shadowverbs run --fabric NAME` makes one)");
}

void remove_abandoned_fabrics() {
  const std::string store = store_folder() + "/";
  for (const std::string& name : fabric_names()) {
    FileLock lock = lock_for(store + name);
    if (lock.try_take(FileLock::Mode::exclusive)) remove_if_abandoned(store + name);
  }
}

}  // namespace sv::tools
