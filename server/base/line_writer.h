// Writes lines for a reader that may be slow, stuck or gone, and never waits
// for it.

#ifndef SERVER_BASE_LINE_WRITER_H_
#define SERVER_BASE_LINE_WRITER_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "server/base/clock.h"

namespace inferry {

// Thread-safe.
class LineWriter {
 public:
  // Of lines that wait for the reader. Further ones are dropped.
  static constexpr size_t kMaxWaitingBytes = 128 << 10;

  // `descriptor` stays its owner's. A regular file has no reader to wait for,
  // so it is written at once; anything else by a thread.
  explicit LineWriter(int descriptor);
  // Waits until every line has been written or has failed.
  ~LineWriter();

  // `line` includes its line feed.
  void Write(std::string line);
  // Returns when no line waits, or after `limit`.
  void Flush(Clock::duration limit);

  // For want of room, or because writing failed.
  uint64_t dropped() const { return dropped_; }

 private:
  void Serve();
  void Put(const std::string& line);

  const int descriptor_;
  std::atomic<uint64_t> dropped_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> waiting_;  // The first is being written.
  size_t waiting_bytes_ = 0;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace inferry

#endif  // SERVER_BASE_LINE_WRITER_H_
