#pragma once

#include <shadowverbs/control.h>

#include <stdexcept>
#include <string>

namespace sv::test {

// A rule that is armed for as long as this lives.
class Armed {
 public:
  explicit Armed(const std::string& rule) : id_(shadowverbs_arm(rule.c_str())) {
    if (id_ < 0) throw std::runtime_error(shadowverbs_error());
  }
  Armed(const Armed&) = delete;
  Armed& operator=(const Armed&) = delete;
  ~Armed() { shadowverbs_disarm(id_); }

  int id() const { return id_; }
  int64_t fired() const { return shadowverbs_fired(id_); }

 private:
  int id_;
};

}  // namespace sv::test
