#pragma once

#include <sys/stat.h>

namespace sv::tools {

// The user's umask is for the command, and for the files that the user asks for.
class OwnUmask {
 public:
  OwnUmask() = default;
  OwnUmask(const OwnUmask&) = delete;
  OwnUmask& operator=(const OwnUmask&) = delete;
  ~OwnUmask() { umask(users_); }

 private:
  mode_t users_ = umask(S_IWGRP | S_IWOTH);
};

}  // namespace sv::tools
