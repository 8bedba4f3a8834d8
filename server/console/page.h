// The files of server/console/page, which the build embeds. Thread-safe.

#ifndef SERVER_CONSOLE_PAGE_H_
#define SERVER_CONSOLE_PAGE_H_

#include <span>

#include "absl/strings/string_view.h"
#include "server/web/message.h"

namespace inferry {

struct PageFile {
  const char* name;
  const char* content_type;
  const char* text;
};

// Defined by the code that embed.cmake writes.
std::span<const PageFile> PageFiles();

// The file of that name, with the headers that confine the page; or 404.
HttpReply PageReply(absl::string_view name);

}  // namespace inferry

#endif  // SERVER_CONSOLE_PAGE_H_
