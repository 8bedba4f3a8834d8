package inferry;

import inferry.v1.ObjectDetectorOuterClass.Detection;
import java.util.Locale;

/** One object. Its box is in fractions of the picture's width and height. Immutable. */
public final class ObjectDetectorOutput {
  private final String className;
  private final float[] values;
  private final Detection details;

  /** {@code values} are the probability, then the box's left, top, right and bottom. */
  public ObjectDetectorOutput(String className, float[] values) {
    this(className, values, Detection.getDefaultInstance());
  }

  ObjectDetectorOutput(String className, float[] values, Detection details) {
    Require.that(
        values.length == 5, "a probability and a box are 5 numbers, not %d", values.length);
    this.className = className;
    this.values = values.clone();
    this.details = details;
  }

  public String getClassName() {
    return className;
  }

  public float getProbability() {
    return values[0];
  }

  public float getXMin() {
    return values[1];
  }

  public float getYMin() {
    return values[2];
  }

  public float getXMax() {
    return values[3];
  }

  public float getYMax() {
    return values[4];
  }

  /**
   * The server's whole answer, in pixels: with keypoints, a polygon, a mask, text and the answers
   * of a pipeline's later steps, where there are any.
   */
  public Detection getDetails() {
    return details;
  }

  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%s %.4f [%.4f, %.4f, %.4f, %.4f]", className, values[0],
        values[1], values[2], values[3], values[4]);
  }
}
