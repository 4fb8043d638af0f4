// The connection manager's part of a fabric's shared memory.
#pragma once

#include <array>
#include <atomic>

#include "sim/fabric/fabric.h"

namespace sv::sim::cm {

struct Region {
  // A port's bindings lie in one column. A row is a page, taken only when a column needs it.
  static constexpr uint32_t kColumns = 512;
  static constexpr uint32_t kRows = 1024;
  using Row = std::array<std::atomic<uint64_t>, kColumns>;

  std::atomic<uint32_t> rows_used;
  std::atomic<uint32_t> ephemeral_ports_tried;
  alignas(sizeof(Row)) std::array<Row, kRows> rows;
};
static_assert(sizeof(Region) <= sizeof(CmRegion));

// Commits all but the rows, so it can throw ENOMEM.
inline Region& open_region(const Fabric& fabric) {
  auto& region = *reinterpret_cast<Region*>(&fabric.layout().cm);
  fabric.commit(&region, offsetof(Region, rows));
  return region;
}

}  // namespace sv::sim::cm
