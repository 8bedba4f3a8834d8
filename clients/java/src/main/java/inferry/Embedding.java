package inferry;

import inferry.v1.PredictorOuterClass;

/** One text's or picture's vector. Immutable. */
public final class Embedding {
  private final PredictorOuterClass.Embedding result;

  Embedding(PredictorOuterClass.Embedding result) {
    this.result = result;
  }

  /** A new array each time. */
  public float[] getValues() {
    float[] values = new float[result.getValuesCount()];
    for (int i = 0; i < values.length; ++i) {
      values[i] = result.getValues(i);
    }
    return values;
  }

  /** How many the model read, with its special ones. */
  public int getTokens() {
    return result.getTokens();
  }

  /** Whether the text was cut to the model's length. */
  public boolean isTruncated() {
    return result.getTruncated();
  }

  @Override
  public String toString() {
    return result.getValuesCount() + " values, from " + getTokens() + " tokens";
  }
}
