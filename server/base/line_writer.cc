#include "server/base/line_writer.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace inferry {

LineWriter::LineWriter(int descriptor) : descriptor_(descriptor) {
  struct stat file = {};
  if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode))
    thread_ = std::thread([this] { Serve(); });
}

LineWriter::~LineWriter() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void LineWriter::Write(std::string line) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) return Put(line);
  if (waiting_bytes_ >= kMaxWaitingBytes) {
    ++dropped_;
    return;
  }
  waiting_bytes_ += waiting_.emplace_back(std::move(line)).size();
  changed_.notify_all();
}

void LineWriter::Flush(Clock::duration limit) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit, [this] { return waiting_.empty(); });
}

void LineWriter::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    // A deque's elements stay where they are as others are added.
    const std::string& line = waiting_.front();
    lock.unlock();
    Put(line);
    lock.lock();
    waiting_bytes_ -= line.size();
    waiting_.pop_front();
    if (waiting_.empty()) changed_.notify_all();
  }
}

void LineWriter::Put(const std::string& line) {
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written > 0) {
      rest.remove_prefix(written);
    } else if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
      // Some parents hand over a non-blocking pipe.
      pollfd room = {.fd = descriptor_, .events = POLLOUT};
      poll(&room, 1, /*timeout=*/-1);
    } else {
      ++dropped_;
      return;
    }
  }
}

}  // namespace inferry
