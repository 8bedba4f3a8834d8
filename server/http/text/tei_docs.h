// What /openapi.json says of the routes of Text Embeddings Inference.
// Thread-safe.

#ifndef SERVER_HTTP_TEXT_TEI_DOCS_H_
#define SERVER_HTTP_TEXT_TEI_DOCS_H_

#include "server/web/route.h"

namespace inferry {

RouteDoc TeiEmbedDoc();
RouteDoc TeiSimilarityDoc();
RouteDoc TeiRerankDoc();
RouteDoc TeiPredictDoc();
RouteDoc TeiTokenizeDoc();
RouteDoc TeiRootDoc();
RouteDoc TeiInfoDoc();

}  // namespace inferry

#endif  // SERVER_HTTP_TEXT_TEI_DOCS_H_
