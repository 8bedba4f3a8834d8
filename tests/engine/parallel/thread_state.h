// What Linux tells of this process's threads. Thread-safe.

#ifndef TESTS_ENGINE_PARALLEL_THREAD_STATE_H_
#define TESTS_ENGINE_PARALLEL_THREAD_STATE_H_

#include <sys/types.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

namespace inferry::test {

// Waits until `thread` sleeps. False if it has not within a minute.
inline bool FallsAsleep(pid_t thread) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  const std::string path =
      "/proc/self/task/" + std::to_string(thread) + "/stat";
  while (std::chrono::steady_clock::now() < limit) {
    std::string line;
    std::getline(std::ifstream(path), line);
    if (line.at(line.rfind(')') + 2) == 'S') return true;
    std::this_thread::yield();
  }
  return false;
}

}  // namespace inferry::test

#endif  // TESTS_ENGINE_PARALLEL_THREAD_STATE_H_
