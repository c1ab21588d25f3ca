#pragma once

#include <napi.h>

#include <functional>
#include <memory>

#include "device.h"

namespace tokenstep {

// The object that addon.ts calls NativeDevice. The device is opened for the first program, and closed after the last.
Napi::Object bindDevice(Napi::Env env, std::function<std::unique_ptr<Device>()> open);

}  // namespace tokenstep
