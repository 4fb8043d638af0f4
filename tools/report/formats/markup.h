#pragma once

#include <string>

namespace sv::tools {

// As text of XML or HTML, between tags or in double quotes.
std::string escaped(const std::string& raw);

}  // namespace sv::tools
