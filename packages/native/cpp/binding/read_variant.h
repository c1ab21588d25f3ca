#pragma once

#include "binding/fields.h"
#include "variant.h"

namespace tokenstep {

// Copies what addon.ts calls NativeChanges, and checks it against the plan.
VariantChanges readChanges(const Field& source, const Plan& plan);

}  // namespace tokenstep
