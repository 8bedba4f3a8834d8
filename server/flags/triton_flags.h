// The parts of Triton's command line that have no flag here. Thread-safe.

#ifndef SERVER_TRITON_FLAGS_H_
#define SERVER_TRITON_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

namespace inferry {

// Its image has no entry point of that name, so Helm charts and KServe pass
// `tritonserver` as the first argument.
void DropTritonsName(std::vector<std::string>& words);

// Why to stop, if a flag would guard Triton in a way that this server lacks. It
// leaves out the flag's value, which holds a secret.
std::optional<std::string> FindRefusedFlag(
    const std::vector<std::string>& words);

// Removes the flags that mean nothing here, and can neither open a door nor
// change an answer, with their values. Returns each name once.
std::vector<std::string> TakeIdleFlags(std::vector<std::string>& words);

// Whether `word` is true, false, on, off, 1 or 0.
bool IsSwitchValue(const std::string& word);

}  // namespace inferry

#endif  // SERVER_TRITON_FLAGS_H_
