// Kafka Streams, exactly once, with cached RocksDB stores.

import java.util.Properties;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

public class View extends ContextualProcessor<String, String, String, String> {
  private KeyValueStore<String, String> state;

  @Override
  public void init(ProcessorContext<String, String> context) {
    super.init(context);
    state = context.getStateStore("state");
  }

  @Override
  public void process(Record<String, String> record) {
    Headers headers = record.headers();
    long offset = number(headers, "sp-upstream-offset");
    String mark = state.get(record.key());
    if (mark != null && offset <= Long.parseLong(mark)) return;
    String value = record.value();
    if (headers.lastHeader("sp-chunk-id") != null) {
      String key = record.key() + "/slices";
      String soFar = state.get(key);
      value = soFar == null ? value : soFar + value;
      boolean isLast = number(headers, "sp-chunk-index") + 1 == number(headers, "sp-chunk-count");
      state.put(key, isLast ? null : value);
      if (!isLast) return;
    }
    state.put(record.key(), Long.toString(offset));
    context().forward(record.withValue(value));
  }

  private static long number(Headers headers, String name) {
    return Long.parseLong(new String(headers.lastHeader(name).value()));
  }

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[1]);
    settings.put("state.dir", "state");
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", 1000);
    settings.put("producer.batch.size", 256 * 1024);
    settings.put("max.partition.fetch.bytes", Integer.getInteger("fetch.bytes"));
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    var rocks = Stores.persistentKeyValueStore("state");
    var store = Stores.keyValueStoreBuilder(rocks, Serdes.String(), Serdes.String());
    Topology topology = new Topology()
        .addSource("in", arguments[2])
        .addProcessor("filter", View::new, "in")
        .addStateStore(store.withCachingEnabled(), "filter")
        .addSink("out", arguments[3], "filter");
    new KafkaStreams(topology, settings).start();
  }
}
