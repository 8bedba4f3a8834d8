package inferry;

import java.util.ArrayList;
import java.util.List;
import java.util.function.BiFunction;

/** Checks the caller's texts, and shares them out among requests. */
final class Texts {
  // A longer batch goes as several requests, to stay inside the server's default limits.
  private static final int TEXTS_IN_A_REQUEST = 2048;
  private static final int CHARS_IN_A_REQUEST = 8 << 20;

  private Texts() {}

  /** Protobuf would send an unpaired surrogate as a question mark. */
  static String checked(String text, String name) {
    Require.that(text != null, "%s is null", name);
    for (int i = 0; i < text.length();) {
      int code = text.codePointAt(i);
      if (Character.getType(code) == Character.SURROGATE) {
        throw new IllegalArgumentException(name + " has an unpaired surrogate at index " + i);
      }
      i += Character.charCount(code);
    }
    return text;
  }

  /** A copy, which the caller can no longer change. */
  static List<String> checked(List<String> texts, String name) {
    List<String> copy = new ArrayList<>();
    for (String text : texts) {
      copy.add(checked(text, name + "[" + copy.size() + "]"));
    }
    return copy;
  }

  /**
   * Joins what {@code ask} gives for each request's range of indices. {@code pairs} is empty, or
   * has one for each text.
   */
  static <T> List<T> inRequests(
      List<String> texts, List<String> pairs, BiFunction<Integer, Integer, List<T>> ask) {
    List<T> results = new ArrayList<>();
    for (int from = 0, to; from < texts.size(); from = to) {
      to = endOfRequest(texts, pairs, from);
      try {
        results.addAll(ask.apply(from, to));
      } catch (InferryException error) {
        throw from == 0 ? error : error.withNote("in the request that begins at index " + from);
      }
    }
    return results;
  }

  private static int endOfRequest(List<String> texts, List<String> pairs, int from) {
    int last = Math.min(texts.size(), from + TEXTS_IN_A_REQUEST);
    long chars = 0;
    for (int i = from; i < last; ++i) {
      chars += texts.get(i).length() + (pairs.isEmpty() ? 0L : pairs.get(i).length());
      if (i > from && chars > CHARS_IN_A_REQUEST) {
        return i;
      }
    }
    return last;
  }
}
