// Protobuf messages as the Open Inference Protocol's JSON. Thread-safe.

#ifndef SERVER_HTTP_MESSAGE_JSON_H_
#define SERVER_HTTP_MESSAGE_JSON_H_

#include "server/http/json_writer.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace inferry {

// With the schema's own names, zeros and empty lists included. Unlike
// protobuf's JSON, it writes 64-bit integers as numbers.
void WriteMessage(const google::protobuf::Message& message, JsonWriter& json);

}  // namespace inferry

#endif  // SERVER_HTTP_MESSAGE_JSON_H_
