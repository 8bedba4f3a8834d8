// POST /v1/models/NAME:detect and :classify, whose body is a picture.
// Thread-safe.

#ifndef SERVER_HTTP_PICTURE_ROUTES_H_
#define SERVER_HTTP_PICTURE_ROUTES_H_

#include "server/tasks/tasks.h"
#include "server/web/message.h"

namespace inferry {

// As HttpHandlers.
void ServeDetect(const Tasks& tasks, HttpRequest request,
                 const HttpRespond& respond);
void ServeClassify(const Tasks& tasks, HttpRequest request,
                   const HttpRespond& respond);
void ServeEmbed(const Tasks& tasks, HttpRequest request,
                const HttpRespond& respond);

}  // namespace inferry

#endif  // SERVER_HTTP_PICTURE_ROUTES_H_
