// Where a user's fabrics are kept, and how they are found and cleared away.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/run/fabrics/file_lock.h"

namespace sv::tools {

// Names the folder, /dev/shm by default, in which each user has a private folder of fabrics.
inline constexpr const char* kStoreVariable = "SHADOWVERBS_TMPDIR";

// Made if it is missing. Throws Error unless it is the user's own and private.
std::string store_folder();

// Throws Error on a name that is not allowed. The fabric need not exist.
std::string fabric_folder(const std::string& name);

// The names of those that exist, the private ones of runs included; sorted.
std::vector<std::string> fabric_names();

// Held while that fabric is made, joined, left or removed. Runs on other fabrics never wait for it.
FileLock lock_fabric(const std::string& folder);

// The files by which runs share a fabric's folder.
inline constexpr const char* kMembersFile = "/members";  // locked while a run's command runs
inline constexpr const char* kReadersFile = "/readers";  // and until it has given its account
inline constexpr const char* kKeptFile = "/kept";        // made by `shadowverbs env`
inline constexpr const char* kReadyFile = "/ready";      // made last

bool has_live_process(const sim::Fabric& fabric);

// These need the fabric's lock.
bool is_in_use(const std::string& folder);  // by a run, or a process that one has left
void remove_fabric(const std::string& folder);
void remove_if_abandoned(const std::string& folder);

// Throws Error, naming those that exist, if there is none of that name.
std::unique_ptr<sim::Fabric> open_named_fabric(const std::string& name);
// Null if it has gone, or is not yet made.
std::unique_ptr<sim::Fabric> open_if_ready(const std::string& folder);

// Passes over those that are locked.
void remove_abandoned_fabrics();

}  // namespace sv::tools
