// The flags that say where precompiled networks are kept. Thread-compatible.

#ifndef FLAGS_CACHE_FLAGS_H_
#define FLAGS_CACHE_FLAGS_H_

#include <cstdint>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"

namespace inferry {

// Both hold their defaults, and must outlive `app`. No cache is an empty
// `folder`.
inline void AddCacheFlags(CLI::App& app, std::string& folder,
                          uint64_t& max_bytes) {
  app.add_option_function<std::string>(
         "--cache-dir",
         [&folder](const std::string& given) {
           folder = absl::EqualsIgnoreCase(given, "none") ? "" : given;
         },
         "Folder for precompiled networks, outside any model's folder; none "
         "turns the cache off (default: inferry/networks in $XDG_CACHE_HOME or "
         "~/.cache)")
      ->check([](const std::string& given) {
        return given.empty() ? "needs a folder, or none" : "";
      })
      ->type_name("DIR");
  app.add_option("--cache-size", max_bytes,
                 "Maximum size of the cache, at least 1MiB. The least recently "
                 "used entries are deleted first, and 5% of the disk (at most "
                 "1GiB) is left free (default: " +
                     std::to_string(max_bytes >> 30) + "GiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(uint64_t{1} << 20, uint64_t{1} << 50).description(""))
      ->type_name("SIZE");
}

}  // namespace inferry

#endif  // FLAGS_CACHE_FLAGS_H_
