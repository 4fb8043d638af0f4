#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sv::tools {

// Text that a POSIX shell reads back as exactly this word, or these words.
std::string shell_quote(std::string_view word);
std::string shell_join(std::span<const std::string> words);

}  // namespace sv::tools
