// Fills a request's protobuf message from an HTTP request: its query, and a
// body that is JSON, a multipart form or one picture file. Thread-safe.

#ifndef SERVER_HTTP_MESSAGE_READER_H_
#define SERVER_HTTP_MESSAGE_READER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "server/web/message.h"

namespace inferry {

enum class BodyForm : uint8_t { kPicture, kJson, kMultipart };

// The path gives `model`, so it can be in neither the query nor the body.
bool IsInBody(const google::protobuf::FieldDescriptor& field);
// Options can, but no data.
bool IsInQuery(const google::protobuf::FieldDescriptor& field);

// Keys are the fields' names, and bytes in JSON are base64. A form's files and
// a picture body go to `images`. An unknown key is an error, and so is one that
// comes twice, unless it is a list's. It uses up the body.
absl::StatusOr<BodyForm> ReadMessage(HttpRequest& request,
                                     google::protobuf::Message& message);

}  // namespace inferry

#endif  // SERVER_HTTP_MESSAGE_READER_H_
