package inferry;

import java.awt.BasicStroke;
import java.awt.Color;
import java.awt.Font;
import java.awt.FontMetrics;
import java.awt.Graphics2D;
import java.awt.RenderingHints;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * Pictures as uint8 arrays of height by width by channels.
 *
 * <p>Decoding turns a picture upright by its orientation. {@code flag} is 1 for colour or 0
 * for grey, and without {@code toRGB} the order is OpenCV's BGR. The defaults are colour and RGB.
 */
public final class Image {
  // Those of `inferry detect --draw`. All are light enough for black letters.
  private static final int[] COLOURS = {
      0xffd60a, 0x40e078, 0x5ac8ff, 0xff82c8, 0xff963c, 0xbea0ff, 0x3cebe1, 0xff6e6e};

  private Image() {}

  public static NDArray imRead(String filename) {
    return imRead(filename, 1, true);
  }

  public static NDArray imRead(String filename, int flag, boolean toRGB) {
    return toArray(Pictures.decode(Pictures.read(Path.of(filename)), filename), flag, toRGB);
  }

  public static NDArray imDecode(byte[] file) {
    return imDecode(file, 1, true);
  }

  public static NDArray imDecode(byte[] file, int flag, boolean toRGB) {
    return toArray(Pictures.decode(file, "the data"), flag, toRGB);
  }

  public static NDArray imDecode(InputStream file) {
    return imDecode(file, 1, true);
  }

  public static NDArray imDecode(InputStream file, int flag, boolean toRGB) {
    try {
      return imDecode(file.readAllBytes(), flag, toRGB);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  public static NDArray imResize(NDArray source, int width, int height) {
    return imResize(source, width, height, null);
  }

  /** {@code interp} is 0 for nearest, 1 or null for bilinear, or 2 for bicubic. */
  public static NDArray imResize(NDArray source, int width, int height, Integer interp) {
    requirePicture(source);
    return Resize.to(source, width, height, interp == null ? 1 : interp);
  }

  public static NDArray fixedCrop(NDArray source, int x0, int y0, int width, int height) {
    requirePicture(source);
    Shape shape = source.shape();
    Require.that(x0 >= 0 && y0 >= 0 && width > 0 && height > 0 && width <= shape.get(1) - x0
            && height <= shape.get(0) - y0,
        "a crop %d wide and %d high at (%d, %d) is not inside %s", width, height, x0, y0, source);
    NDArray result = new NDArray(new Shape(height, width, shape.get(2)), source.dtype());
    for (int y = 0; y < height; ++y) {
      result.at(y).set(source.at(y0 + y).slice(x0, x0 + width));
    }
    return result;
  }

  /** {@code source} is RGB or grey. */
  public static BufferedImage toImage(NDArray source) {
    requirePicture(source);
    int channels = source.shape().get(2);
    Require.that(source.dtype() == DType.UINT8 && (channels == 1 || channels == 3),
        "a picture is uint8 with 1 or 3 channels, not %s", source);
    int[] pixels = new int[source.size() / channels];
    Arrays.setAll(pixels, i -> {
      int pixel = 0;
      for (int c = 0; c < 3; ++c) {
        pixel = pixel << 8 | (int) source.get(i * channels + c % channels);
      }
      return pixel;
    });
    return Pictures.imageOf(pixels, source.shape().get(1), source.shape().get(0));
  }

  /** Draws on {@code image}. Each box has "xmin", "ymin", "xmax" and "ymax", in pixels. */
  public static void drawBoundingBox(
      BufferedImage image, List<Map<String, Integer>> boxes, List<String> names) {
    Require.that(
        boxes.size() == names.size(), "got %d boxes but %d names", boxes.size(), names.size());
    for (Map<String, Integer> box : boxes) {
      Require.that(box.keySet().containsAll(List.of("xmin", "ymin", "xmax", "ymax")),
          "a box has xmin, ymin, xmax and ymax, not %s", box);
    }
    int scale = (int) Math.sqrt((double) image.getWidth() * image.getHeight());
    Graphics2D graphics = image.createGraphics();
    graphics.setStroke(new BasicStroke(Math.max(scale / 200, 2)));
    graphics.setFont(new Font(Font.SANS_SERIF, Font.PLAIN, Math.max(scale / 30, 12)));
    graphics.setRenderingHint(
        RenderingHints.KEY_TEXT_ANTIALIASING, RenderingHints.VALUE_TEXT_ANTIALIAS_ON);
    FontMetrics font = graphics.getFontMetrics();
    // The first are usually the best, so they lie on top.
    for (int i = boxes.size() - 1; i >= 0; --i) {
      Map<String, Integer> box = boxes.get(i);
      String name = names.get(i);
      int left = box.get("xmin");
      int top = box.get("ymin");
      graphics.setColor(new Color(COLOURS[Math.floorMod(name.hashCode(), COLOURS.length)]));
      graphics.drawRect(left, top, box.get("xmax") - left, box.get("ymax") - top);
      left = Math.max(Math.min(left, image.getWidth() - font.stringWidth(name)), 0);
      top = Math.max(top - font.getHeight(), 0);
      graphics.fillRect(left, top, font.stringWidth(name), font.getHeight());
      graphics.setColor(Color.BLACK);
      graphics.drawString(name, left, top + font.getAscent());
    }
    graphics.dispose();
  }

  private static NDArray toArray(BufferedImage image, int flag, boolean toRGB) {
    Require.that(flag == 0 || flag == 1, "flag is 0 (grey) or 1 (colour), not %d", flag);
    int[] pixels = Pictures.pixelsOf(image);
    NDArray array =
        new NDArray(new Shape(image.getHeight(), image.getWidth(), flag == 0 ? 1 : 3), DType.UINT8);
    return flag == 0 ? array.fill(i -> luma(pixels[i]))
                     : array.fill(i -> Pictures.channel(pixels[i / 3], toRGB ? i % 3 : 2 - i % 3));
  }

  private static double luma(int pixel) {
    return Math.rint(0.299 * Pictures.channel(pixel, 0) + 0.587 * Pictures.channel(pixel, 1)
        + 0.114 * Pictures.channel(pixel, 2));
  }

  private static void requirePicture(NDArray array) {
    Require.that(array.shape().length() == 3 && array.size() > 0,
        "a picture is height by width by channels, not %s", array);
  }
}
