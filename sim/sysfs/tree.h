// The files that Linux would show for a fabric's devices, kept in the fabric's folder.
#pragma once

#include <string_view>

namespace sv::sim {
class Fabric;
}

namespace sv::sim::sysfs {

// Makes sys/ and dev/. Throws sim::Error.
void write_tree(Fabric& fabric);

// Brings a port's state or counter up to date, if `path` is the stand-in of one. Whoever has the
// file open keeps the old value. Throws sim::Error.
void refresh(std::string_view path);

}  // namespace sv::sim::sysfs
