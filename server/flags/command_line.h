// Reads the flags of inferry-server from its command line and its environment.

#ifndef SERVER_FLAGS_COMMAND_LINE_H_
#define SERVER_FLAGS_COMMAND_LINE_H_

#include <optional>

#include "server/flags/options.h"

namespace inferry {

// Fills in `options`. After printing the help, the version or a usage error, it
// gives the code to exit with. Call it before there are threads.
std::optional<int> ParseOptions(int argc, char** argv, ServerOptions& options);

}  // namespace inferry

#endif  // SERVER_FLAGS_COMMAND_LINE_H_
