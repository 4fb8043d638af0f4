// The kernel's paths, through each of libc's doors.
#include <dirent.h>
#include <dlfcn.h>
#include <doctest/doctest.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <infiniband/verbs.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <map>

#include "support/files.h"

namespace sv::test {
namespace {

constexpr const char* kNode = "/dev/infiniband/uverbs0";
const std::string kDevice = "/sys/class/infiniband/shadow0";

std::string number_of(dev_t node) {
  return std::to_string(major(node)) + ":" + std::to_string(minor(node)) + "\n";
}

template <class Call>
void check_is_node(const Call& call) {
  struct stat status {};
  REQUIRE(call(&status) == 0);
  CHECK(S_ISCHR(status.st_mode));
  CHECK(number_of(status.st_rdev) == read_file("/sys/class/infiniband_verbs/uverbs0/dev"));
}

template <class Function>
Function* symbol(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

TEST_CASE("a node is a character device to every form of stat") {
  using Status = struct stat*;
  const int node = open(kNode, O_RDWR);
  const int folder = open("/dev/infiniband", O_RDONLY | O_DIRECTORY);
  check_is_node([](Status status) { return stat(kNode, status); });
  check_is_node([](Status status) { return lstat("//dev//infiniband/uverbs0", status); });
  check_is_node([&](Status status) { return fstat(node, status); });
  check_is_node([&](Status status) { return fstatat(folder, "uverbs0", status, 0); });
  check_is_node([&](Status status) { return fstatat(node, "", status, AT_EMPTY_PATH); });
  for (const char* name : {"__xstat", "__xstat64", "__lxstat", "__lxstat64"}) {
    check_is_node(
        [&](Status to) { return symbol<int(int, const char*, Status)>(name)(1, kNode, to); });
  }
  for (const char* name : {"__fxstat", "__fxstat64"}) {
    check_is_node([&](Status to) { return symbol<int(int, int, Status)>(name)(1, node, to); });
  }
  struct statx extended {};
  REQUIRE(statx(AT_FDCWD, kNode, 0, STATX_BASIC_STATS, &extended) == 0);
  CHECK(S_ISCHR(extended.stx_mode));
  CHECK(access(kNode, R_OK | W_OK) == 0);
  close(node);
  close(folder);
}

TEST_CASE("every form of open reaches the node") {
  for (const char* name : {"open", "open64", "__open_2", "__open64_2"}) {
    const int node = symbol<int(const char*, int, ...)>(name)(kNode, O_RDWR | O_CLOEXEC);
    check_is_node([&](struct stat* status) { return fstat(node, status); });
    CHECK(fcntl(node, F_GETFD) == FD_CLOEXEC);
    close(node);
  }
  for (const char* name : {"openat", "openat64", "__openat_2", "__openat64_2"}) {
    const int node = symbol<int(int, const char*, int, ...)>(name)(AT_FDCWD, kNode, O_RDWR);
    check_is_node([&](struct stat* status) { return fstat(node, status); });
    close(node);
  }
}

TEST_CASE("a device that is not on the fabric has no node") {
  for (const char* path : {"/dev/infiniband/uverbs1", "/dev/infiniband/umad0"}) {
    CHECK(open(path, O_RDWR) == -1);
    CHECK(errno == ENOENT);
    CHECK(access(path, F_OK) == -1);
  }
}

TEST_CASE("sysfs can be listed and resolved by its literal path") {
  dirent** entries = nullptr;
  REQUIRE(scandir("/sys/class/infiniband", &entries, nullptr, alphasort) == 3);
  CHECK(std::string(entries[2]->d_name) == "shadow0");
  for (dirent* entry : {entries[0], entries[1], entries[2]}) std::free(entry);
  std::free(static_cast<void*>(entries));

  glob_t found{};
  REQUIRE(glob("/sys/class/infiniband/*/ports/*/state", 0, nullptr, &found) == 0);
  REQUIRE(glob("/dev/infiniband/uverbs*", GLOB_APPEND, nullptr, &found) == 0);
  REQUIRE(found.gl_pathc == 2);
  CHECK(found.gl_pathv[0] == kDevice + "/ports/1/state");
  CHECK(std::string(found.gl_pathv[1]) == kNode);
  globfree(&found);

  char resolved[PATH_MAX];
  CHECK(realpath((kDevice + "/ports/../device").c_str(), resolved) == kDevice + "/device");
  CHECK(std::filesystem::directory_iterator(kDevice + "/device/net/")->path().filename() == "lo");
}

TEST_CASE("sysfs agrees with the verbs") {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  ibv_context* const context = ibv_open_device(devices[0]);
  REQUIRE(context != nullptr);
  ibv_device_attr device{};
  ibv_port_attr port{};
  REQUIRE(ibv_query_device(context, &device) == 0);
  REQUIRE(ibv_query_port(context, 1, &port) == 0);
  CHECK(device.node_guid == ibv_get_device_guid(devices[0]));
  CHECK(read_file(kDevice + "/fw_ver") == std::string(device.fw_ver) + "\n");
  const auto number = [](const char* name) {
    return std::stoul(read_file(kDevice + "/ports/1/" + name), nullptr, 0);
  };
  CHECK(number("lid") == port.lid);
  CHECK(number("sm_lid") == port.sm_lid);
  CHECK(number("state") == port.state);
  CHECK(number("phys_state") == port.phys_state);
  CHECK(number("cap_mask") == port.port_cap_flags);
  ibv_gid gid{};
  CHECK(ibv_query_gid(context, 1, port.gid_tbl_len - 1, &gid) == 0);
  ibv_close_device(context);
  ibv_free_device_list(devices);
}

TEST_CASE("libibverbs learns by netlink of each device's index, and of copy-on-fork") {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  CHECK(ibv_get_device_index(devices[0]) == 0);
  CHECK(devices[1] == nullptr);
  ibv_free_device_list(devices);
  CHECK(symbol<int()>("ibv_is_fork_initialized")() == 2);  // UNNEEDED, which older headers lack
}

TEST_CASE("sysfs is reached from the real folders above it, and by winding paths") {
  const int classes = open("/sys/class", O_RDONLY | O_DIRECTORY);
  CHECK(faccessat(classes, "infiniband/shadow0/node_guid", R_OK, 0) == 0);
  CHECK(faccessat(classes, "./misc/rdma_cm/abi_version", R_OK, 0) == 0);
  dirent** entries = nullptr;
  const auto is_device = [](const dirent* entry) { return int{entry->d_name[0] != '.'}; };
  REQUIRE(scandirat(classes, "infiniband", &entries, is_device, nullptr) == 1);
  std::free(entries[0]);
  std::free(static_cast<void*>(entries));
  close(classes);
  CHECK(access("/sys/./class/../class/infiniband/shadow0/", R_OK) == 0);
  CHECK(access("/sys/class/infiniband/../net", R_OK) == 0);
  struct statfs system {};
  REQUIRE(statfs(kDevice.c_str(), &system) == 0);
  CHECK(system.f_type == SYSFS_MAGIC);
}

TEST_CASE("walks and listings give the kernel's names and types") {
  static std::map<std::string, mode_t> seen;
  std::array<std::string, 2> roots{"/dev/infiniband", kDevice};
  SUBCASE("nftw") {
    const auto visit = [](const char* path, const struct stat* status, int, FTW* place) {
      seen[path] = status->st_mode;
      return int{path + place->base != std::filesystem::path(path).filename()};
    };
    for (const std::string& root : roots) CHECK(nftw(root.c_str(), visit, 8, FTW_PHYS) == 0);
  }
  for (const int options : {FTS_PHYSICAL, FTS_PHYSICAL | FTS_NOCHDIR}) {
    SUBCASE(options == FTS_PHYSICAL ? "fts" : "fts, with no chdir") {
      const std::array<char*, 3> given{roots[0].data(), roots[1].data()};
      FTS* const tree = fts_open(given.data(), options, nullptr);
      while (const FTSENT* entry = fts_read(tree)) {
        seen[std::string(entry->fts_path, entry->fts_pathlen)] = entry->fts_statp->st_mode;
        if (entry->fts_level == 1) fts_children(tree, 0);
      }
      CHECK(fts_close(tree) == 0);
    }
  }
  CHECK(S_ISCHR(seen[kNode]));
  CHECK(S_ISREG(seen[kDevice + "/ports/1/gids/0"]));
  seen.clear();
}

TEST_CASE("a node is a character device in a listing") {
  dirent** entries = nullptr;
  const auto is_node = [](const dirent* entry) { return int{entry->d_type == DT_CHR}; };
  REQUIRE(scandir("/dev/infiniband", &entries, is_node, nullptr) == 2);
  for (dirent* entry : {entries[0], entries[1]}) std::free(entry);
  std::free(static_cast<void*>(entries));
  DIR* const folder = opendir("/dev/infiniband");
  int nodes = 0;
  while (const dirent* entry = readdir(folder)) nodes += is_node(entry);
  closedir(folder);
  CHECK(nodes == 2);
}

TEST_CASE("other sockets and files are left alone") {
  CHECK(close(socket(AF_UNIX, SOCK_STREAM, 0)) == 0);

  const TempFolder folder;
  errno = EDOM;
  const int file = open((folder / "new").c_str(), O_CREAT | O_WRONLY, 0500);
  CHECK(read_file(kDevice + "/ports/1/state") == "4: ACTIVE\n");
  CHECK(errno == EDOM);
  struct stat status {};
  CHECK(fstat(file, &status) == 0);
  CHECK(status.st_mode == (S_IFREG | 0500));
  close(file);
  CHECK(stat((kDevice + std::string(PATH_MAX, 'x')).c_str(), &status) == -1);
  CHECK(errno == ENAMETOOLONG);
}

}  // namespace
}  // namespace sv::test
