#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace tokenstep {

// A file that is read for as long as its model is loaded. Reads go around the system's page cache where that is
// allowed, since what is worth keeping is kept by the caller. Safe on any thread.
class OpenFile {
 public:
  explicit OpenFile(std::string path);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  // The bytes as they were when the file was opened, or else an error. They last until this thread's next read.
  std::span<const uint8_t> read(uint64_t offset, size_t count) const;

 private:
  // Differs once the file has been written to.
  using Stamp = std::array<int64_t, 3>;

  Stamp stamp() const;
  // Returns how many bytes it read, which is 0 at the end of the file or on a failure.
  size_t readSome(uint64_t offset, uint8_t* bytes, size_t count) const;

  std::string path_;
  intptr_t handle_;
  Stamp opened_;
};

}  // namespace tokenstep
