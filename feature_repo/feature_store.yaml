# For Feast's own command line and SDK, over a local afterclick home. afterclick itself connects through store.py.
project: afterclick
provider: local
registry: ${AFTERCLICK_HOME}/feast-registry.db
online_store:
  type: sqlite
  path: ${AFTERCLICK_HOME}/online.db
offline_store:
  type: duckdb
entity_key_serialization_version: 3
