#include "system/open_file.h"

#include <algorithm>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <filesystem>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#endif

#include "error.h"
#include "system/memory.h"

namespace tokenstep {
namespace {

// A direct read starts and ends on a multiple of this, in the file and in memory.
constexpr size_t Sector = 4096;
constexpr size_t LongestRead = 1 << 30;

Error unopened(const std::string& path) {
  return Error("INVALID_MODEL", "Could not open " + path + ": check that it is there and may be read.");
}

}  // namespace

#ifdef _WIN32

// Nothing may write to the file while it is open, so its stamp is constant.
OpenFile::OpenFile(std::string path) : path_(std::move(path)), opened_{} {
  const std::filesystem::path wide(std::u8string(path_.begin(), path_.end()));
  const HANDLE handle =
      CreateFileW(wide.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, FILE_FLAG_NO_BUFFERING, nullptr);
  if (handle == INVALID_HANDLE_VALUE) throw unopened(path_);
  handle_ = intptr_t(handle);
}

OpenFile::~OpenFile() { CloseHandle(HANDLE(handle_)); }

OpenFile::Stamp OpenFile::stamp() const { return {}; }

size_t OpenFile::readSome(uint64_t offset, uint8_t* bytes, size_t count) const {
  OVERLAPPED at{};
  at.Offset = DWORD(offset), at.OffsetHigh = DWORD(offset >> 32);
  DWORD done = 0;
  return ReadFile(HANDLE(handle_), bytes, DWORD(count), &done, &at) ? done : 0;
}

#else

OpenFile::OpenFile(std::string path) : path_(std::move(path)), handle_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (handle_ < 0) throw unopened(path_);
  // A file system that refuses this is read through the page cache.
#ifdef __APPLE__
  fcntl(int(handle_), F_NOCACHE, 1);
#else
  fcntl(int(handle_), F_SETFL, O_DIRECT);
#endif
  opened_ = stamp();
}

OpenFile::~OpenFile() { close(int(handle_)); }

// A copy may put the time of modification back, but not the time of the inode's last change.
OpenFile::Stamp OpenFile::stamp() const {
  struct stat status{};
  if (fstat(int(handle_), &status) != 0) return {-1, -1, -1};
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return {status.st_size, changed.tv_sec, changed.tv_nsec};
}

size_t OpenFile::readSome(uint64_t offset, uint8_t* bytes, size_t count) const {
  ssize_t done;
  do done = pread(int(handle_), bytes, count, off_t(offset));
  while (done < 0 && errno == EINTR);
  return size_t(std::max<ssize_t>(0, done));
}

#endif

std::span<const uint8_t> OpenFile::read(uint64_t offset, size_t count) const {
  thread_local Memory memory;
  const size_t skipped = offset % Sector, wanted = skipped + count, length = roundUp(wanted, Sector);
  memory.reserve(length + Sector);
  uint8_t* bytes = memory.as<uint8_t>() + -reinterpret_cast<uintptr_t>(memory.data()) % Sector;
  size_t done = 0;
  for (size_t got = 1; done < wanted && got > 0; done += got)
    got = readSome(offset - skipped + done, bytes + done, std::min(length - done, LongestRead));
  // A write changes the stamp before it changes the bytes, so the stamp is checked last.
  if (done >= wanted && stamp() == opened_) return {bytes + skipped, count};
  throw Error("INVALID_MODEL",
              path_ +
                  " has changed or cannot be read, and some of the model's weights are read from it as "
                  "they are needed: load the model again, and leave its files alone while it runs.");
}

}  // namespace tokenstep
