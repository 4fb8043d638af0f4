#include "sim/log/lives.h"

#include <charconv>

#include "sim/os/system.h"

namespace sv::sim {
namespace {

std::atomic<LifeRecord*> own;

std::optional<uint32_t> number_in(std::string_view text) {
  uint32_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string_view variable(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

// The innermost launcher's counts: Slurm starts torchrun or mpirun, and not the other way round.
std::optional<uint32_t> own_rank() {
  const char* const torch = variable("WORLD_SIZE").empty() ? "" : "RANK";
  for (const char* name : {torch, "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK",
                           "PMIX_RANK", "SLURM_PROCID"}) {
    if (const auto rank = number_in(variable(name))) return rank;
  }
  return std::nullopt;
}

void read_runs(std::span<uint32_t> runs) {
  std::string_view list = variable(kRunsVariable);
  for (uint32_t& run : runs) {
    const size_t end = std::min(list.find(','), list.size());
    run = number_in(list.substr(0, end)).value_or(0);
    list.remove_prefix(std::min(end + 1, list.size()));
  }
}

}  // namespace

uint32_t begin_life(Fabric& fabric) {
  if (own_life() == nullptr) {
    own = nullptr;
    LifeRecord& record = life(fabric, fabric.header().lives++);
    fabric.commit(&record, sizeof record);
    std::memset(static_cast<void*>(&record), 0, sizeof record);
    record.rank = own_rank();
    read_runs(record.runs);
    record.program = FixedText<63>(program_invocation_short_name);
    record.host = fabric.host_name(fabric.own_host_index());
    record.pid = getpid();
    own = &record;
  }
  return static_cast<uint32_t>(own.load() - fabric.layout().lives.data());
}

LifeRecord* own_life() {
  LifeRecord* const record = own;
  return record != nullptr && record->pid == getpid() ? record : nullptr;
}

}  // namespace sv::sim
