// Finds the variables that were surely meant to set a flag, and set none. Not
// thread-safe.

#ifndef FLAGS_MISSPELT_VARIABLES_H_
#define FLAGS_MISSPELT_VARIABLES_H_

#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}  // namespace CLI

namespace inferry {

// A message for each variable in the environment that is a near miss of one of
// `app`'s, or of `others`, which something else reads. It quotes no value.
//
// A near miss differs by a letter or two, by case or separators, by the order
// or the endings of its words, by FILE or PATH among them, or by SSL for TLS.
// For a flag that names a FILE, and so guards a door, anything added before or
// after counts too. The variables that Kubernetes sets for Services never do.
std::vector<std::string> DescribeMisspeltVariables(
    const CLI::App& app, const std::vector<std::string>& others);

}  // namespace inferry

#endif  // FLAGS_MISSPELT_VARIABLES_H_
