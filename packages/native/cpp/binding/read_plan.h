#pragma once

#include "binding/fields.h"
#include "plan.h"

namespace tokenstep {

// Copies a plan out of JavaScript, and checks it.
Plan readPlan(const Field& source);

// Marks the weights that stay on disk. `source` is an Offload of addon.ts, or undefined.
void readOffload(const Field& source, Plan& plan);

}  // namespace tokenstep
