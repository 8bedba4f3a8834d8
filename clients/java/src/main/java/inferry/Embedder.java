package inferry;

import static inferry.RemoteModel.map;

import com.google.protobuf.ByteString;
import inferry.v1.PredictorOuterClass.EmbedRequest;
import java.nio.file.Path;
import java.util.List;

/**
 * Gives a vector for each text or picture with one of a server's models. Thread-safe.
 *
 * <p>A method that returns an Embedder leaves this one as it is. The two share their connections,
 * so close only one.
 */
public final class Embedder implements AutoCloseable {
  private final RemoteModel model;
  private final EmbedRequest options;

  /** {@code address} is as for {@link Client}. Each constructor asks the server about the model. */
  public Embedder(String address, String model) {
    this(new RemoteModel(new Client(address), true, model, null), EmbedRequest.newBuilder());
  }

  public Embedder(Client client, String model) {
    this(new RemoteModel(client, false, model, null), EmbedRequest.newBuilder());
  }

  private Embedder(RemoteModel model, EmbedRequest.Builder options) {
    this.model = model;
    this.options = options.setModel(model.name).build();
  }

  public Embedding embed(String text) {
    return embedBatch(List.of(Texts.checked(text, "text"))).get(0);
  }

  public List<Embedding> embedBatch(List<String> texts) {
    List<String> all = Texts.checked(texts, "texts");
    return Texts.inRequests(all, List.of(), (from, to) -> {
      EmbedRequest request = options.toBuilder().addAllTexts(all.subList(from, to)).build();
      return map(model.call(Rpcs.EMBED, request).getResultsList(), Embedding::new);
    });
  }

  /** Sends a picture's file as it is. */
  public Embedding embedImage(Path file) {
    EmbedRequest request =
        options.toBuilder().addImages(ByteString.copyFrom(Pictures.read(file))).build();
    return new Embedding(model.call(Rpcs.EMBED, request).getResults(0));
  }

  /** Puts one of the model's prompts before each text, in place of its default. */
  public Embedder withPromptName(String name) {
    return new Embedder(model, options.toBuilder().setPromptName(name));
  }

  /** Whether to scale each vector to length 1. By default the model decides. */
  public Embedder withNormalize(boolean normalize) {
    return new Embedder(model, options.toBuilder().setNormalize(normalize));
  }

  /** Keeps only the first so many values, before normalising. */
  public Embedder withDimensions(int count) {
    Require.that(count > 0, "the dimensions must be 1 or more, not %d", count);
    return new Embedder(model, options.toBuilder().setDimensions(count));
  }

  /** Fails where a text is past the model's length, instead of cutting it. */
  public Embedder refusingLongTexts() {
    return new Embedder(model, options.toBuilder().setRefuseLongTexts(true));
  }

  /** The size of the vectors that this gives. */
  public int getDimensions() {
    return options.getDimensions() > 0 ? options.getDimensions() : model.text.getDimensions();
  }

  public List<String> getPromptNames() {
    return List.copyOf(model.text.getPromptNamesList());
  }

  /** The most that the model reads of a text, with its special tokens. */
  public int getMaxTokens() {
    return model.text.getMaxTokens();
  }

  /** Ends the connections, unless they are those of a {@link Client} that you gave. */
  @Override
  public void close() {
    model.close();
  }
}
