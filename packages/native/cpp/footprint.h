#pragma once

#include "plan.h"

namespace tokenstep {

// Throws unless a checked plan's weights lie inside their files, and all else that it would allocate is in proportion
// to those. So a small file cannot ask for much memory. It asks the file system, and so belongs on the worker thread.
void checkFootprint(const Plan& plan);

}  // namespace tokenstep
