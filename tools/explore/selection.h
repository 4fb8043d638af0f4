// The flags that say which of the planned trials to make.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/explore/trial.h"

namespace sv::tools {

class Selection {
 public:
  std::vector<Option> flags();

  // Call it once the flags are parsed. These throw Error.
  void settle();
  void check_against(const Report& first_run) const;

  bool wants(const Trial& trial) const;
  bool is_in_shard(const Trial& trial) const;

  uint64_t shard() const { return shard_; }
  uint64_t shards() const { return shards_; }
  std::optional<uint64_t> rank() const { return rank_; }

 private:
  struct Choice {
    std::vector<std::string> chosen;
    std::vector<std::string> skipped;

    bool allows(std::initializer_list<std::string_view> names) const;
  };

  Choice kinds_;
  Choice verbs_;
  Choice processes_;
  std::optional<uint64_t> rank_;
  std::optional<std::string> shard_text_;
  uint64_t shard_ = 1;
  uint64_t shards_ = 1;
};

}  // namespace sv::tools
