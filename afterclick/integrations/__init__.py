"""Events from Kafka, and the event log for a warehouse."""
