#pragma once

#include <array>
#include <cstdio>
#include <string>

namespace sv::tools {

// What a shell command prints. Quote each word of it that is not ours.
inline std::string output_of(const std::string& command) {
  std::string output;
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* const pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) return output;
  std::array<char, 4096> block{};
  while (const size_t size = std::fread(block.data(), 1, block.size(), pipe)) {
    output.append(block.data(), size);
  }
  pclose(pipe);
  return output;
}

}  // namespace sv::tools
