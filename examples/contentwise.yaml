# ContentWise Impressions as published, with the DUIN paper's settings. Save this in the CW10M folder.
# Tested only on generated files in the documented layout.
#
# Its lists hold series and have no time, so we rank series, and date each list just before its first
# interaction. Lists that nobody interacted with cannot be dated, and are left out.
data:
  events:
    sql: |
      WITH interactions AS (
        SELECT utc_ts_milliseconds AS timestamp, user_id, series_id AS item_id, interaction_type,
               nullif(recommendation_id, -1) AS recommendation_id
        FROM 'interactions/*.parquet'
      ), lists AS (
        SELECT recommendation_id, user_id, min(timestamp) - 1 AS timestamp FROM interactions GROUP BY ALL
      )
      SELECT timestamp, user_id, item_id, recommendation_id, 'click' AS event FROM interactions
      UNION ALL BY NAME
      SELECT timestamp, user_id, item_id, recommendation_id, 'purchase' AS event FROM interactions
      WHERE interaction_type = 3
      UNION ALL BY NAME
      SELECT timestamp, user_id, recommendation_id, 'impression' AS event,
             unnest(recommended_series_list) AS item_id,
             generate_subscripts(recommended_series_list, 1) - 1 AS position
      FROM 'impressions-direct-link/*.parquet' JOIN lists USING (recommendation_id)
  items:
    sql: SELECT series_id AS item_id, item_type AS category FROM 'interactions/*.parquet'
  columns: {request_id: recommendation_id}
  time_format: milliseconds
features:
  history: 30
  trigger_window: 8h
model: {name: duin, preset: paper, explicit_length: 20}
train: {muon: false, embedding_damping: 0, weight_decay: 0, learning_rate: 0.001, embedding_learning_rate: 0.001, batch_size: 256}
