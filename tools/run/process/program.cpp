#include "tools/run/process/program.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "sim/sysfs/layout.h"

namespace sv::tools {
namespace {

template <class Record>
bool read_at(std::ifstream& file, uint64_t offset, Record& record) {
  file.seekg(static_cast<std::streamoff>(offset));
  return file.read(reinterpret_cast<char*>(&record), sizeof record).good();
}

std::string fault_in_format(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  ElfW(Ehdr) header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
  if (header.e_ident[EI_CLASS] != (sizeof(void*) == 8 ? ELFCLASS64 : ELFCLASS32)) {
    return "is built for another word size than shadowverbs";
  }
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    if (!read_at(file, header.e_phoff + index * sizeof segment, segment)) return {};
    if (segment.p_type == PT_INTERP) return {};
  }
  const bool is_the_loader = path.compare(path.rfind('/') + 1, 3, "ld-") == 0;
  return is_the_loader ? "" : "is statically linked; link it with the shared libc and libibverbs";
}

std::string fault_in_privileges(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  const std::string remedy = ", which makes the loader ignore LD_PRELOAD; run a plain copy of it";
  if ((status.st_mode & S_ISUID) && status.st_uid != getuid()) return "is setuid" + remedy;
  if ((status.st_mode & S_ISGID) && status.st_gid != getgid()) return "is setgid" + remedy;
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities" + remedy;
  }
  return {};
}

}  // namespace

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), F_OK) == 0 ? name : "";
  const char* const search = std::getenv("PATH");
  std::istringstream folders(search != nullptr ? search : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = (folder.empty() ? "." : folder) + "/" + name;
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

int become(std::vector<std::string> words, const std::vector<Setting>& environment) {
  for (const auto& [name, value] : environment) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  return errno;
}

Error failure_to_run(const std::string& name, int error) {
  if (error == ENOENT) return Error(name + ": command not found", kExitNotFound);
  return Error(system_error("cannot run " + name, error).what(), kExitCannotExecute);
}

std::string why_unserved(const std::string& path) {
  std::string fault = fault_in_privileges(path);
  if (fault.empty()) fault = fault_in_format(path);
  return fault.empty() ? fault : path + " will see no device: it " + fault;
}

std::vector<std::string> take_unserved(const std::string& fabric_folder) {
  constexpr size_t kMostTold = 5;
  std::vector<std::string> reasons;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(fabric_folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(sim::sysfs::kUnservedPrefix)) continue;
    std::filesystem::remove(entry, ignored);
    if (reasons.size() == kMostTold) continue;
    reasons.push_back(name.substr(sim::sysfs::kUnservedPrefix.size()) +
                      " and what it starts see no device: its LD_PRELOAD was cleared or replaced, "
                      "or it is setuid. If it needs one, put `shadowverbs run --fabric NAME --` "
                      "after its launcher");
  }
  return reasons;
}

}  // namespace sv::tools
