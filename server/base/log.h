// The server's log, on standard error. Thread-safe.

#ifndef SERVER_BASE_LOG_H_
#define SERVER_BASE_LOG_H_

#include <string>

namespace inferry {

void LogInfo(const std::string& message);
void LogWarning(const std::string& message);
void LogError(const std::string& message);

}  // namespace inferry

#endif  // SERVER_BASE_LOG_H_
