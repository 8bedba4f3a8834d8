// Triton's flags that mean nothing here, and are accepted so that its command
// lines keep working. Those that would protect a server, such as TLS and
// restricted APIs, are not among them. Thread-safe.

#ifndef SERVER_IDLE_FLAGS_H_
#define SERVER_IDLE_FLAGS_H_

#include <string>
#include <vector>

namespace inferry {

// Removes them from `words` with their values, and returns each name once.
std::vector<std::string> TakeIdleFlags(std::vector<std::string>& words);

// Whether `word` is true, false, on, off, 1 or 0.
bool IsSwitchValue(const std::string& word);

}  // namespace inferry

#endif  // SERVER_IDLE_FLAGS_H_
