// What --version prints.
#pragma once

#include <string>

namespace longskim {

// The version, and then a line for the processor and for each GPU.
std::string describe_version();

}  // namespace longskim
