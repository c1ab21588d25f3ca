#pragma once

#include "binding/fields.h"
#include "plan.h"

namespace tokenstep {

// Copies a plan out of JavaScript, and checks it.
Plan readPlan(const Field& source);

}  // namespace tokenstep
