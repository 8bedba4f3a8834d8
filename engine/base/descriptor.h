// Owns an open file. Thread-compatible.

#ifndef ENGINE_BASE_DESCRIPTOR_H_
#define ENGINE_BASE_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace inferry {

class FileDescriptor {
 public:
  // Takes what open() gave, which may be -1.
  explicit FileDescriptor(int number = -1) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_DESCRIPTOR_H_
