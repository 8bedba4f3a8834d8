// The routes whose bodies are texts in JSON, a file for each API. The handlers
// are thread-safe, and what they are given must outlive them.

#ifndef SERVER_HTTP_TEXT_TEXT_ROUTES_H_
#define SERVER_HTTP_TEXT_TEXT_ROUTES_H_

#include "server/protocol/control.h"
#include "server/tasks/tasks.h"
#include "server/web/route.h"

namespace inferry {

// openai_routes.cc: /v1/embeddings and /v1/models.
HttpRoutes OpenAiRoutes(const Tasks& tasks);

// rerank_routes.cc: /v1/rerank, as Cohere and Jina shape it.
HttpRoutes RerankRoutes(const Tasks& tasks);

// tei_routes.cc: those of Hugging Face's Text Embeddings Inference.
HttpRoutes TeiRoutes(const Tasks& tasks, const Control& control);

}  // namespace inferry

#endif  // SERVER_HTTP_TEXT_TEXT_ROUTES_H_
