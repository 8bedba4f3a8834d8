// GET /info of Text Embeddings Inference. Thread-safe.

#ifndef SERVER_HTTP_TEXT_TEI_INFO_H_
#define SERVER_HTTP_TEXT_TEI_INFO_H_

#include "server/protocol/control.h"
#include "server/tasks/tasks.h"
#include "server/web/message.h"

namespace inferry {

// Of the query's `model`, or of the only one that takes texts.
HttpReply TeiInfo(const Tasks& tasks, const Control& control,
                  const HttpRequest& request);

}  // namespace inferry

#endif  // SERVER_HTTP_TEXT_TEI_INFO_H_
