package inferry;

import static inferry.RemoteModel.map;

import inferry.v1.PredictorOuterClass;
import java.util.List;
import java.util.Locale;

/** One text's classes, or its entities if the model classifies tokens. Immutable. */
public final class ClassifiedText {
  private final List<Classification> classes;
  private final List<Entity> entities;
  private final PredictorOuterClass.TextDetails details;

  ClassifiedText(PredictorOuterClass.ClassificationList result, String text) {
    details = result.getText();
    classes = List.copyOf(map(result.getClassesList(), Classification::new));
    entities = List.copyOf(map(details.getEntitiesList(), entity -> new Entity(entity, text)));
  }

  /** Best first. */
  public List<Classification> getClasses() {
    return classes;
  }

  /** In the text's order. */
  public List<Entity> getEntities() {
    return entities;
  }

  /** How many the model read, with its special ones. */
  public int getTokens() {
    return details.getTokens();
  }

  /** Whether the text was cut to the model's length. */
  public boolean isTruncated() {
    return details.getTruncated();
  }

  @Override
  public String toString() {
    return (classes.isEmpty() ? entities : classes).toString();
  }

  /** A class of the whole text. */
  public static final class Classification {
    private final PredictorOuterClass.Classification result;

    private Classification(PredictorOuterClass.Classification result) {
      this.result = result;
    }

    public int getClassId() {
      return result.getClassId();
    }

    public String getClassName() {
      return result.getClassName();
    }

    public float getProbability() {
      return result.getProbability();
    }

    @Override
    public String toString() {
      return String.format(Locale.ROOT, "%s %.4f", getClassName(), getProbability());
    }
  }

  /** A part of the text, which is {@code text.substring(getStart(), getEnd())}. */
  public static final class Entity {
    private final PredictorOuterClass.Entity result;
    private final int start;
    private final int end;

    private Entity(PredictorOuterClass.Entity result, String text) {
      this.result = result;
      // The server counts code points.
      start = text.offsetByCodePoints(0, result.getStart());
      end = text.offsetByCodePoints(start, result.getEnd() - result.getStart());
    }

    /** That of its first word, such as B-PER's. */
    public int getClassId() {
      return result.getClassId();
    }

    /** Without the B- or I-. */
    public String getClassName() {
      return result.getClassName();
    }

    /** The mean over its words. */
    public float getProbability() {
      return result.getProbability();
    }

    public int getStart() {
      return start;
    }

    public int getEnd() {
      return end;
    }

    public String getText() {
      return result.getText();
    }

    @Override
    public String toString() {
      return String.format(Locale.ROOT, "%s %.4f [%d, %d) %s", getClassName(), getProbability(),
          start, end, getText());
    }
  }
}
