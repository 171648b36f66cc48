import java.io.PrintStream;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.HistogramLogReader;
import org.HdrHistogram.HistogramLogWriter;

/** Sums the log that it is given, then writes java.hlog and java.hgrm. It prints all it saw. */
final class Logs {
  private Logs() {}

  private static String figures(Histogram sum) {
    return sum.getTotalCount() + " " + sum.getValueAtPercentile(50) + " "
        + sum.getValueAtPercentile(99) + " " + sum.getMaxValue();
  }

  public static void main(String[] arguments) throws Exception {
    Histogram read = new Histogram(3);
    try (HistogramLogReader reader = new HistogramLogReader(arguments[0])) {
      for (Object next; (next = reader.nextIntervalHistogram()) != null; ) {
        read.add((Histogram) next);
      }
    }
    System.out.println("read " + figures(read) + " from " + read.getStartTimeStamp() / 1000);

    Histogram untagged = new Histogram(3);
    Histogram slow = new Histogram(3);
    try (PrintStream log = new PrintStream("java.hlog")) {
      HistogramLogWriter writer = new HistogramLogWriter(log);
      writer.outputLogFormatVersion();
      writer.outputStartTime(1_700_000_000_000L);
      writer.outputLegend();
      for (int second = 0; second < 3; second++) {
        for (Histogram sum : new Histogram[] {untagged, slow}) {
          Histogram interval = new Histogram(3);
          for (long sample = 1; sample <= 1000; sample++) {
            interval.recordValue((second * 1000 + sample) * (sum == slow ? 70_000 : 1000));
          }
          interval.setTag(sum == slow ? "slow" : null);
          writer.outputIntervalHistogram(second, second + 1, interval);
          sum.add(interval);
        }
      }
    }
    try (PrintStream table = new PrintStream("java.hgrm")) {
      untagged.outputPercentileDistribution(table, 1e6);
    }
    System.out.println("untagged " + figures(untagged));
    System.out.println("slow " + figures(slow));
  }
}
