// On Windows an addon must name the program that it imports from. This lets any program stand in for node.exe, such as
// Bun, Electron or a renamed Node.
#ifdef _WIN32
#include <windows.h>
// After windows.h, which it needs.
#include <delayimp.h>
#include <string.h>

namespace {

FARPROC WINAPI findHost(unsigned event, DelayLoadInfo* info) {
  if (event != dliNotePreLoadLibrary || _stricmp(info->szDll, "node.exe") != 0) return nullptr;
  return reinterpret_cast<FARPROC>(GetModuleHandleW(nullptr));
}

}  // namespace

decltype(__pfnDliNotifyHook2) __pfnDliNotifyHook2 = findHost;
#endif
