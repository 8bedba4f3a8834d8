// POST /v1/models/NAME:detect and :classify, whose body is a picture.
// Thread-safe.

#ifndef SERVER_HTTP_PICTURE_ROUTES_H_
#define SERVER_HTTP_PICTURE_ROUTES_H_

#include <string>

#include "server/http/message.h"
#include "server/tasks/tasks.h"

namespace inferry {

// As HttpHandlers.
void ServeDetect(const Tasks& tasks, const std::string& model,
                 const std::string& version, HttpRequest request,
                 const HttpRespond& respond);
void ServeClassify(const Tasks& tasks, const std::string& model,
                   const std::string& version, HttpRequest request,
                   const HttpRespond& respond);

}  // namespace inferry

#endif  // SERVER_HTTP_PICTURE_ROUTES_H_
