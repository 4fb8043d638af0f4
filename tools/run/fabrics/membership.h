// A run's hold on a fabric: it makes or joins one, and the last to go removes it.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/run/fabrics/store.h"
#include "tools/run/hosts/containers.h"
#include "tools/trace/trace.h"

namespace sv::tools {

class Membership {
 public:
  // An empty name makes a private fabric. A trace whose devices are the default ones asks for
  // none in particular, unless `insists_on_devices`. Arms the trace's rules. Throws Error.
  Membership(const std::string& name, const Trace& trace, bool insists_on_devices,
             std::optional<std::string> host = {});
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  sim::Fabric& fabric() const { return *fabric_; }

  // Where the command starts.
  uint32_t host() const { return host_; }

  // The fabric, and this trace's rules, outlive its runs from now on.
  void keep() const;

  // The fabric outlives this run for as long as these processes, or any that they start, do.
  void leave_to(std::span<const pid_t> survivors) const;

  // Call it when the command has ended. The last run to leave gets a sentence for each rule that
  // should have fired and never did. The fabric can still be read afterwards.
  std::vector<std::string> leave();

 private:
  bool try_enter(const Trace& trace, bool insists_on_devices);
  void create(const sim::FabricConfig& config);
  uint32_t choose_host() const;
  void arm_once(const Trace& trace);
  void release() noexcept;

  std::string name_;
  std::string folder_;
  std::optional<std::string> host_name_;
  uint32_t host_ = 0;
  std::optional<UserClaim> claim_;
  std::string mark_;
  std::set<uint32_t> to_disarm_;  // once the fabric has been read
  FileLock members_;
  FileLock readers_;
  std::unique_ptr<sim::Fabric> fabric_;
};

}  // namespace sv::tools
