package inferry;

import inferry.v1.PredictorOuterClass.ClassificationList;
import inferry.v1.PredictorOuterClass.ClassifyRequest;
import java.util.ArrayList;
import java.util.List;

/**
 * Gives the {@code topK} likeliest classes of texts with one of a server's models. A model that
 * classifies tokens gives all of a text's entities instead. Thread-safe.
 */
public final class TextClassifier implements AutoCloseable {
  private static final int DEFAULT_TOP_K = 5;

  private final RemoteModel model;
  private final boolean refusesLongTexts;

  /** {@code address} is as for {@link Client}. Each constructor asks the server about the model. */
  public TextClassifier(String address, String model) {
    this(new RemoteModel(new Client(address), true, model, null), false);
  }

  public TextClassifier(Client client, String model) {
    this(new RemoteModel(client, false, model, null), false);
  }

  private TextClassifier(RemoteModel model, boolean refusesLongTexts) {
    this.model = model;
    this.refusesLongTexts = refusesLongTexts;
  }

  /** With at most five classes. */
  public ClassifiedText classify(String text) {
    return classify(text, DEFAULT_TOP_K);
  }

  public ClassifiedText classify(String text, int topK) {
    return ask(List.of(Texts.checked(text, "text")), List.of(), topK).get(0);
  }

  /** The model reads {@code pair} with the text, as a premise with its hypothesis. */
  public ClassifiedText classify(String text, String pair, int topK) {
    return ask(List.of(Texts.checked(text, "text")), List.of(Texts.checked(pair, "pair")), topK)
        .get(0);
  }

  public List<ClassifiedText> classifyBatch(List<String> texts, int topK) {
    return ask(Texts.checked(texts, "texts"), List.of(), topK);
  }

  public List<ClassifiedText> classifyBatch(List<String> texts, List<String> pairs, int topK) {
    Require.that(
        pairs.size() == texts.size(), "got %d pairs for %d texts", pairs.size(), texts.size());
    return ask(Texts.checked(texts, "texts"), Texts.checked(pairs, "pairs"), topK);
  }

  /** One that fails where a text is too long, instead of cutting it. It shares the connections. */
  public TextClassifier refusingLongTexts() {
    return new TextClassifier(model, true);
  }

  /** The model's class names by class id. */
  public List<String> getLabels() {
    return model.labels;
  }

  /** The most that the model reads of a text or a pair, with its special tokens. */
  public int getMaxTokens() {
    return model.text.getMaxTokens();
  }

  /** Ends the connections, unless they are those of a {@link Client} that you gave. */
  @Override
  public void close() {
    model.close();
  }

  private List<ClassifiedText> ask(List<String> texts, List<String> pairs, int topK) {
    Require.that(topK > 0, "topK must be 1 or more, not %d", topK);
    List<ClassificationList> results = Texts.inRequests(texts, pairs, (from, to) -> {
      ClassifyRequest request =
          ClassifyRequest.newBuilder()
              .setModel(model.name)
              .addAllTexts(texts.subList(from, to))
              .addAllTextPairs(pairs.isEmpty() ? pairs : pairs.subList(from, to))
              .setTopK(topK)
              .setRefuseLongTexts(refusesLongTexts)
              .build();
      return model.call(Rpcs.CLASSIFY, request).getResultsList();
    });
    List<ClassifiedText> classified = new ArrayList<>();
    for (ClassificationList result : results) {
      classified.add(new ClassifiedText(result, texts.get(classified.size())));
    }
    return classified;
  }
}
