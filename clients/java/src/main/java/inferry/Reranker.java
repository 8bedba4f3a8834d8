package inferry;

import static inferry.RemoteModel.map;

import inferry.v1.PredictorOuterClass.RerankRequest;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** Orders documents by how well they answer a query, with one of a server's models. Thread-safe. */
public final class Reranker implements AutoCloseable {
  private final RemoteModel model;
  private final boolean refusesLongTexts;

  /** {@code address} is as for {@link Client}. Each constructor asks the server about the model. */
  public Reranker(String address, String model) {
    this(new RemoteModel(new Client(address), true, model, null), false);
  }

  public Reranker(Client client, String model) {
    this(new RemoteModel(client, false, model, null), false);
  }

  private Reranker(RemoteModel model, boolean refusesLongTexts) {
    this.model = model;
    this.refusesLongTexts = refusesLongTexts;
  }

  /** All of the documents, best first. */
  public List<RankedDocument> rerank(String query, List<String> documents) {
    return rerank(query, documents, Integer.MAX_VALUE);
  }

  /** The {@code topK} best, best first. */
  public List<RankedDocument> rerank(String query, List<String> documents, int topK) {
    Require.that(topK > 0, "topK must be 1 or more, not %d", topK);
    RerankRequest options = RerankRequest.newBuilder()
                                .setModel(model.name)
                                .setQuery(Texts.checked(query, "query"))
                                .setTopK(topK)
                                .setRefuseLongTexts(refusesLongTexts)
                                .build();
    List<String> all = Texts.checked(documents, "documents");
    List<RankedDocument> ranked = Texts.inRequests(all, List.of(), (from, to) -> {
      RerankRequest request = options.toBuilder().addAllDocuments(all.subList(from, to)).build();
      return map(model.call(Rpcs.RERANK, request).getResultsList(),
          result -> new RankedDocument(result, from, all));
    });
    ranked.sort(Comparator.comparingDouble(RankedDocument::getScore).reversed());
    return new ArrayList<>(ranked.subList(0, Math.min(topK, ranked.size())));
  }

  /** One that fails where a text is too long, instead of cutting it. It shares the connections. */
  public Reranker refusingLongTexts() {
    return new Reranker(model, true);
  }

  /** The most that the model reads of a query and a document together, with its special tokens. */
  public int getMaxTokens() {
    return model.text.getMaxTokens();
  }

  /** Ends the connections, unless they are those of a {@link Client} that you gave. */
  @Override
  public void close() {
    model.close();
  }
}
