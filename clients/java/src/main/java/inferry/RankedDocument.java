package inferry;

import inferry.v1.PredictorOuterClass;
import java.util.List;
import java.util.Locale;

/** A document with its score for a query. Immutable. */
public final class RankedDocument {
  private final PredictorOuterClass.RankedDocument result;
  private final int index;
  private final String text;

  /** The request held {@code documents} from {@code first} on. */
  RankedDocument(PredictorOuterClass.RankedDocument result, int first, List<String> documents) {
    this.result = result;
    index = first + result.getIndex();
    text = documents.get(index);
  }

  /** Its place among the documents that you gave. */
  public int getIndex() {
    return index;
  }

  public String getText() {
    return text;
  }

  /** Higher is better. */
  public float getScore() {
    return result.getScore();
  }

  /** How many the model read, of the query and the document together. */
  public int getTokens() {
    return result.getTokens();
  }

  /** Whether the two were cut to the model's length. */
  public boolean isTruncated() {
    return result.getTruncated();
  }

  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%.4f [%d] %s", getScore(), index, text);
  }
}
