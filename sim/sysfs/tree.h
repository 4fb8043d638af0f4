// The files that Linux would show for a host's devices, kept in its folder.
#pragma once

#include <cstdint>
#include <string_view>

namespace sv::sim {
class Fabric;
}

namespace sv::sim::sysfs {

// Makes its sys/ and dev/, unless they are there. Throws sim::Error.
void write_tree(Fabric& fabric, uint32_t host = 0);

// Brings what can change of a port up to date, if `path` is the stand-in of such a file. Whoever
// has it open keeps the old value. Throws sim::Error.
void refresh(std::string_view path);

}  // namespace sv::sim::sysfs
