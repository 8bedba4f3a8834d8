// The flags that guard the server: its limits, who may come in, and its log.

#ifndef SERVER_FLAGS_GUARD_FLAGS_H_
#define SERVER_FLAGS_GUARD_FLAGS_H_

#include <string>

#include "server/flags/options.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}  // namespace CLI

namespace inferry {

// Parsing then fills in `options`, and throws CLI11's errors.
void AddGuardFlags(CLI::App& app, ServerOptions& options);

// After parsing, checks what those flags gave and puts it in its final form.
// Throws CLI11's errors.
void CompleteGuardOptions(ServerOptions& options);

// A flag for `time`, from a millisecond up. The help gets its default.
void AddSeconds(CLI::App& app, const std::string& name, Clock::duration& time,
                const std::string& help);

}  // namespace inferry

#endif  // SERVER_FLAGS_GUARD_FLAGS_H_
