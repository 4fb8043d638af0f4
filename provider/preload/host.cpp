// Finds this process's host, and gives the addresses of hosts by their names.
#include "provider/preload/host.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"
#include "sim/fabric/host_files.h"

namespace sv::preload {
namespace {

using std::string_view;

char folder_at_start[PATH_MAX];
bool has_namespace;

// Reads a link of the host of that name into a zeroed buffer. False if there is none.
bool read_link(string_view host, string_view link, std::span<char> text) {
  char path[PATH_MAX]{};
  const int saved = errno;
  const bool is_there = host.find('/') == string_view::npos && append(path, fabric_folder()) &&
                        append(path, sim::kHostMark) && append(path, host) && append(path, link) &&
                        syscall(SYS_readlinkat, AT_FDCWD, path, text.data(), text.size() - 1) > 0;
  errno = saved;
  return is_there;
}

// Calls `resolve` with the host's address in place of its name, if `name` is that of one.
template <class Resolve>
auto with_address(const char* name, const Resolve& resolve) {
  char address[INET6_ADDRSTRLEN]{};
  const bool is_host =
      name != nullptr && is_on_host() && read_link(name, sim::kAddressLink, address);
  return resolve(is_host ? address : name, is_host);
}

}  // namespace

string_view host_folder() {
  if (folder_at_start[0] != '\0' || !has_fabric()) return folder_at_start;
  append(folder_at_start, fabric_folder());
  const char* const named = std::getenv(sim::kHostVariable);
  if (named == nullptr || named[0] == '\0') return folder_at_start;
  utsname machine{};
  char unused[2];
  has_namespace = uname(&machine) == 0 && read_link(machine.nodename, sim::kNetLink, unused);
  append(folder_at_start, sim::kHostMark);
  append(folder_at_start, has_namespace ? machine.nodename : named);
  return folder_at_start;
}

bool is_on_host() { return host_folder().size() > fabric_folder().size(); }

bool has_own_netdevs() { return is_on_host() && has_namespace; }

SV_INTERPOSE(int, getaddrinfo, const char* name, const char* service, const addrinfo* hints,
             addrinfo** found) {
  return with_address(name, [&](const char* real, bool is_host) {
    const bool wants_number = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
    const int result = next_getaddrinfo()(wants_number ? name : real, service, hints, found);
    if (result == 0 && is_host && (*found)->ai_canonname != nullptr) {
      std::free((*found)->ai_canonname);
      (*found)->ai_canonname = strdup(name);
    }
    return result;
  });
}

SV_INTERPOSE(hostent*, gethostbyname, const char* name) {
  return with_address(name, [](const char* real, bool) { return next_gethostbyname()(real); });
}

SV_INTERPOSE(int, gethostbyname_r, const char* name, hostent* entry, char* buffer, size_t size,
             hostent** found, int* error) {
  return with_address(name, [&](const char* real, bool) {
    return next_gethostbyname_r()(real, entry, buffer, size, found, error);
  });
}

}  // namespace sv::preload
