// Checks of an option's value, in CLI11's form: each returns what is wrong, or
// nothing. Thread-safe.

#ifndef CLIENTS_CLI_ARGUMENTS_VALUE_CHECKS_H_
#define CLIENTS_CLI_ARGUMENTS_VALUE_CHECKS_H_

#include <functional>
#include <string>

namespace inferry::cli {

// HOST:PORT, or several with commas.
std::string CheckAddresses(const std::string& list);
std::string CheckCount(const std::string& text);
std::string CheckProbability(const std::string& text);
std::string CheckFolder(const std::string& path);
std::string CheckFile(const std::string& path);
// Unlike CLI::Range, it refuses NaN.
std::function<std::string(const std::string&)> NumberFrom(double least,
                                                          double most);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_ARGUMENTS_VALUE_CHECKS_H_
