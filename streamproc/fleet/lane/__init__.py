"""Running one lane on a worker. From the outside in:

1. `supervisor` acquires the lane, or keeps a standby, and starts again after a Kafka failure.
2. A feed, such as `topic_feed`, decides what the lane reads and when.
3. `loop` fetches, processes and commits one batch at a time.
4. `steps` calls the stage, and `collector` turns its output into Kafka messages.

`graph_writer` runs the sinks and the alerts beside the graph lane.
"""
