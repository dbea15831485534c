import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.QueryPlan;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Gives each argument to Hive as a statement, and prints how long it took. */
public class Statements {
  public static void main(String[] statements) {
    int status = 0;
    try {
      HiveConf settings = SessionState.start(new HiveConf()).getConf();
      for (String statement : statements) {
        System.out.println("seconds " + secondsToRun(statement, settings));
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      status = 1;
    }
    System.exit(status); // Hive leaves threads running
  }

  private static double secondsToRun(String statement, HiveConf settings) throws Exception {
    settings.set("hive.query.id", QueryPlan.makeQueryId());
    long began = System.nanoTime();
    try (IDriver driver = DriverFactory.newDriver(settings)) {
      driver.run(statement);
    }
    return (System.nanoTime() - began) / 1e9;
  }
}
