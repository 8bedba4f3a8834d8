// Sets a program's flags from INFERRY_* variables. Not thread-safe.

#ifndef FLAGS_VARIABLES_H_
#define FLAGS_VARIABLES_H_

#include <functional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
class Option;
}  // namespace CLI

namespace inferry {

// One for each of its names, such as INFERRY_HTTP_PORT for --http-port.
std::vector<std::string> VariablesOf(const CLI::Option& flag);

// For a Service called inferry-grpc, Kubernetes gives every pod of its
// namespace INFERRY_GRPC_PORT=tcp://ADDRESS:PORT,
// INFERRY_GRPC_PORT_8001_TCP_ADDR, INFERRY_GRPC_SERVICE_HOST and the like.
// Whether this is one of those.
bool IsServiceLink(const std::string& variable, const std::string& text);

// Whether a flag of `command` may come from its variable. It is asked before
// any variable is read, so counts are those of the command line.
using TakesVariable =
    std::function<bool(const CLI::App& command, const CLI::Option& flag)>;

// Call it once `app` has all its flags. Parsing then gives each flag that the
// command line neither sets nor excludes the value of its variable, and adds
// that name to `used`.
//
// Commas part the values of a repeatable flag. An empty variable counts as
// unset, unless it should name a FILE. A bad value is a CLI::ValidationError
// that names the variable.
void ReadVariablesWhenParsing(CLI::App& app, const TakesVariable& takes,
                              std::vector<std::string>& used);

}  // namespace inferry

#endif  // FLAGS_VARIABLES_H_
