package inferry;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.OptionalInt;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.InflaterInputStream;

/**
 * Finds a JPEG or PNG file's orientation, which ImageIO ignores: in its EXIF data, which a PNG may
 * hold as a raw profile, and failing that in its XMP.
 */
final class Exif {
  static final int UPRIGHT = 1;

  private static final short JPEG = (short) 0xffd8;
  private static final short APP1 = (short) 0xffe1;
  private static final short START_OF_SCAN = (short) 0xffda;
  private static final int PNG = 0x89504e47;
  private static final short ORIENTATION = 0x0112;
  private static final short LONG = 4;
  private static final short SIGNED_LONG = 9;
  private static final String EXIF_PREFIX = "Exif\0\0";
  private static final String XMP_IN_JPEG = "http://ns.adobe.com/xap/1.0/\0";
  private static final String XMP_IN_PNG = "XML:com.adobe.xmp\0";
  private static final String EXIF_IN_TEXT = "exif\0";
  private static final String RAW_PROFILE = "Raw profile type exif\0";
  private static final Pattern IN_XMP = Pattern.compile("tiff:Orientation(?:=\"|>)([0-9])");
  private static final int MOST_TEXT_BYTES = 1 << 20;

  // All hold a byte in each character, and are empty if the file lacks them.
  private final StringBuilder exif = new StringBuilder();
  private String xmp = "";

  private Exif() {}

  /** From 1 to 8. A file that states none, or only in damaged data, is upright. */
  static int orientationOf(byte[] bytes) {
    ByteBuffer file = ByteBuffer.wrap(bytes);
    Exif found = new Exif();
    try {
      if (file.getShort(0) == JPEG) {
        found.readJpeg(file);
      } else if (file.getInt(0) == PNG) {
        found.readPng(file);
      }
    } catch (IndexOutOfBoundsException | NumberFormatException | IOException damaged) {
      // What came before the damage still counts.
    }
    int value = found.inExif().orElseGet(found::inXmp);
    return value >= 1 && value <= 8 ? value : UPRIGHT;
  }

  private void readJpeg(ByteBuffer file) {
    for (int at = 2; file.getShort(at) != START_OF_SCAN; at += 2 + file.getChar(at + 2)) {
      if (file.getShort(at) == APP1) {
        String data = textAt(file, at + 4, file.getChar(at + 2) - 2);
        if (data.startsWith(EXIF_PREFIX)) {
          exif.append(data, EXIF_PREFIX.length(), data.length());
        } else if (data.startsWith(XMP_IN_JPEG)) {
          xmp = data;
        }
      }
    }
  }

  private void readPng(ByteBuffer file) throws IOException {
    Text profile = null;
    Text packet = null;
    for (int at = 8; at + 12 <= file.limit() && file.getInt(at) >= 0; at += 12 + file.getInt(at)) {
      String kind = textAt(file, at + 4, 4);
      if (kind.equals("eXIf")) {
        exif.replace(0, exif.length(), textAt(file, at + 8, file.getInt(at)));
      } else if (kind.equals("tEXt") || kind.equals("zTXt") || kind.equals("iTXt")) {
        String data = textAt(file, at + 8, file.getInt(at));
        if (kind.equals("tEXt") && data.startsWith(EXIF_IN_TEXT)) {
          exif.replace(0, exif.length(), data.substring(EXIF_IN_TEXT.length()));
        } else if (data.startsWith(RAW_PROFILE)) {
          profile = () -> textIn(kind, data.substring(RAW_PROFILE.length()));
        } else if (data.startsWith(XMP_IN_PNG)) {
          packet = () -> textIn(kind, data.substring(XMP_IN_PNG.length()));
        }
      }
    }
    if (exif.length() == 0 && profile != null) {
      exif.append(exifInProfile(profile.read()));
    }
    if (packet != null) {
      xmp = packet.read();
    }
  }

  /** Only the last chunk of a keyword is inflated, however many there are. */
  private interface Text {
    String read() throws IOException;
  }

  /** Of a PNG's text chunk, from what follows its keyword. */
  private static String textIn(String kind, String data) throws IOException {
    if (kind.equals("tEXt")) {
      return data;
    }
    boolean isPacked = kind.equals("zTXt") || data.charAt(0) != 0;
    String text =
        data.substring(kind.equals("zTXt") ? 1 : data.indexOf(0, data.indexOf(0, 2) + 1) + 1);
    if (!isPacked) {
      return text;
    }
    try (InputStream packed = new InflaterInputStream(new ByteArrayInputStream(bytesOf(text)))) {
      return new String(packed.readNBytes(MOST_TEXT_BYTES), StandardCharsets.ISO_8859_1);
    }
  }

  /** It has three lines of heading, and then hexadecimal digits. */
  private static String exifInProfile(String profile) {
    String digits = profile.split("\n", 4)[3].replaceAll("\\s", "");
    StringBuilder data = new StringBuilder();
    for (int at = 0; at + 2 <= digits.length(); at += 2) {
      data.append((char) Integer.parseInt(digits, at, at + 2, 16));
    }
    return data.toString();
  }

  private OptionalInt inExif() {
    int start = exif.indexOf(EXIF_PREFIX) == 0 ? EXIF_PREFIX.length() : 0;
    ByteBuffer tiff = ByteBuffer.wrap(bytesOf(exif.substring(start)));
    try {
      tiff.order(tiff.get(0) == 'I' ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN);
      int directory = tiff.getInt(4);
      for (int i = 0; i < tiff.getChar(directory); ++i) {
        int entry = directory + 2 + 12 * i;
        if (tiff.getShort(entry) == ORIENTATION) {
          short type = tiff.getShort(entry + 2);
          boolean isLong = type == LONG || type == SIGNED_LONG;
          return OptionalInt.of(isLong ? tiff.getInt(entry + 8) : tiff.getShort(entry + 8));
        }
      }
      return OptionalInt.empty();
    } catch (IndexOutOfBoundsException pastTheEnd) {
      return OptionalInt.empty();
    }
  }

  private int inXmp() {
    Matcher stated = IN_XMP.matcher(xmp);
    return stated.find() ? Integer.parseInt(stated.group(1)) : UPRIGHT;
  }

  private static String textAt(ByteBuffer file, int at, int length) {
    return new String(file.array(), at, length, StandardCharsets.ISO_8859_1);
  }

  private static byte[] bytesOf(String text) {
    return text.getBytes(StandardCharsets.ISO_8859_1);
  }
}
