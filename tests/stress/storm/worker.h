#pragma once

#include "board.h"

namespace sv::stress {

// The life of one process of a storm. It returns once the board says so, and exits at a fault.
void work_through_storm(Board& board, uint32_t process);

}  // namespace sv::stress
