# For `promtool test rules`. test_monitoring.py puts the `spec` of k8s/monitoring/rules.yaml beside a copy of this.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: each metric has its own denominator, and sums over models and scenarios
    interval: 1m
    input_series:
      # Multiples of 60 a minute, so that the rates a second are exact.
      - {series: 'afterclick_impressions_total{arm="a", scenario="home"}', values: 0+1920x70}
      - {series: 'afterclick_impressions_total{arm="a", scenario="product"}', values: 0+5760x70}
      - {series: 'afterclick_clicks_total{arm="a", model="v1"}', values: 0+480x70}
      - {series: 'afterclick_clicks_total{arm="a", model="v2"}', values: 0+480x70}
      - {series: 'afterclick_conversions_total{arm="a"}', values: 0+240x70}
      - {series: 'afterclick_same_category_impressions_total{arm="a"}', values: 0+960x70}
      - {series: 'afterclick_same_category_clicks_total{arm="a"}', values: 0+480x70}
      - {series: 'afterclick_cross_category_impressions_total{arm="a"}', values: 0+2880x70}
      - {series: 'afterclick_cross_category_clicks_total{arm="a"}', values: 0+180x70}
      - {series: 'afterclick_revenue_total{arm="a"}', values: 0+600x70}
      - {series: 'afterclick_gmv_total{arm="a"}', values: 0+6600x70}
      - {series: 'afterclick_refunded_total{arm="a"}', values: 0+600x70}
      - {series: 'afterclick_impressions_total{arm="idle"}', values: 7x70}
      - {series: 'afterclick_clicks_total{arm="idle"}', values: 1x70}
    promql_expr_test:
      - expr: '{__name__=~"arm:afterclick_(.*:ratio_|revenue:|gmv:)rate1h"}'
        eval_time: 65m
        exp_samples:
          - {labels: 'arm:afterclick_ctr:ratio_rate1h{arm="a"}', value: 0.125}
          - {labels: 'arm:afterclick_cvr:ratio_rate1h{arm="a"}', value: 0.25}
          - {labels: 'arm:afterclick_ctcvr:ratio_rate1h{arm="a"}', value: 0.03125}
          - {labels: 'arm:afterclick_s_ctr:ratio_rate1h{arm="a"}', value: 0.5}
          - {labels: 'arm:afterclick_c_ctr:ratio_rate1h{arm="a"}', value: 0.0625}
          - {labels: 'arm:afterclick_ccer:ratio_rate1h{arm="a"}', value: 0.75}
          - {labels: 'arm:afterclick_roi:ratio_rate1h{arm="a"}', value: 10}
          - {labels: 'arm:afterclick_revenue:rate1h{arm="a"}', value: 10}
          - {labels: 'arm:afterclick_gmv:rate1h{arm="a"}', value: 100}

  - name: a healthy server raises nothing, even when a replica restarts
    interval: 1m
    input_series:
      - {series: 'up{job="afterclick"}', values: 1x60}
      - {series: 'afterclick_http_responses_total{route="/v1/rank", status="200"}', values: 0+1000x30 0+1000x29}
      - {series: 'afterclick_http_responses_total{route="/v1/rank", status="422"}', values: 0+100x30 0+100x29}
      - {series: 'afterclick_http_responses_total{route="/v1/rank", status="503"}', values: 0+1x30 0+1x29}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="0.05"}', values: 0+995x60}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="1.0"}', values: 0+1000x60}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="+Inf"}', values: 0+1000x60}
      - {series: afterclick_degraded_replies_total, values: 0+10x60}
      - {series: afterclick_database_up, values: 1x60}
      - {series: afterclick_failed_versions, values: 0x60}
      - {series: afterclick_feature_age_seconds, values: 620x60}
      - {series: afterclick_feature_refresh_seconds, values: 300x60}
      - {series: 'afterclick_predicted_clicks_total{model="v1"}', values: 0+100x60}
      - {series: 'afterclick_scored_clicks_total{model="v1"}', values: 0+90x60}
      # Far off, but on too few clicks to tell.
      - {series: 'afterclick_predicted_clicks_total{model="v2"}', values: 0+2x60}
      - {series: 'afterclick_scored_clicks_total{model="v2"}', values: 0+1x60}
      - {series: 'afterclick_sample_ratio_mismatch{experiment="e"}', values: 0x60}
      - {series: 'afterclick_clearly_harmful{experiment="e", arm="treatment"}', values: 0x60}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[1h])", eval_time: 60m, exp_samples: []}

  - name: errors, latency and degraded replies
    interval: 1m
    input_series:
      - {series: 'afterclick_http_responses_total{route="/v1/rank", status="200", replica="a"}', values: 0+600x20}
      - {series: 'afterclick_http_responses_total{route="/v1/events", status="200", replica="a"}', values: 0+180x20}
      - {series: 'afterclick_http_responses_total{route="/v1/events", status="503", replica="b"}', values: 0+60x20}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="0.1"}', values: 0+570x20}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="0.5"}', values: 0+600x20}
      - {series: 'afterclick_http_duration_seconds_bucket{route="/v1/rank", le="+Inf"}', values: 0+600x20}
      - {series: 'afterclick_degraded_replies_total{replica="a"}', values: 0+300x20}
    alert_rule_test:
      - {alertname: AfterclickErrors, eval_time: 4m, exp_alerts: []}
      - alertname: AfterclickErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, route: /v1/events}
            exp_annotations: {summary: 25% of calls to /v1/events fail.}
      - alertname: AfterclickSlowRanking
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The 99th percentile of ranking latency is above 100 ms.}
      - alertname: AfterclickDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 50% of rankings are made without all of their features.}

  - name: a database outage, in which features go stale
    interval: 1m
    input_series:
      - {series: afterclick_database_up, values: 1 0x29}
      - {series: afterclick_feature_refresh_seconds, values: 300 stale}
      - {series: 'afterclick_feature_age_seconds{replica="a"}', values: 0+60x30}
    alert_rule_test:
      - alertname: AfterclickDatabaseDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The database does not answer, so events are being refused."}
      - {alertname: AfterclickStaleFeatures, eval_time: 15m, exp_alerts: []}
      - alertname: AfterclickStaleFeatures
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Aggregates are 25m 0s old.}

  - name: a server that is gone, and a version that does not load
    interval: 1m
    input_series:
      - {series: 'up{job="afterclick"}', values: 0x10}
      - {series: 'afterclick_failed_versions{replica="a"}', values: 0x10}
      - {series: 'afterclick_failed_versions{replica="b"}', values: 1x10}
    alert_rule_test:
      - alertname: AfterclickDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: afterclick}
            exp_annotations: {summary: Prometheus cannot scrape afterclick.}
      - alertname: AfterclickVersionNotLoaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A replica cannot load a live version. Run afterclick status to see why.}

  - name: calibration drifts either way
    interval: 1m
    input_series:
      - {series: 'afterclick_predicted_clicks_total{model="v1"}', values: 0+100x60}
      - {series: 'afterclick_scored_clicks_total{model="v1"}', values: 0+50x60}
      - {series: 'afterclick_predicted_clicks_total{model="v2"}', values: 0+100x60}
      - {series: 'afterclick_scored_clicks_total{model="v2"}', values: 0+200x60}
    alert_rule_test:
      - alertname: AfterclickCalibrationDrift
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, model: v1}
            exp_annotations: {summary: v1 gets 50% of the clicks that it predicts.}
          - exp_labels: {severity: warning, model: v2}
            exp_annotations: {summary: v2 gets 200% of the clicks that it predicts.}

  - name: a lopsided holdout and a harmful treatment
    interval: 1m
    input_series:
      - {series: 'afterclick_sample_ratio_mismatch{holdout="kept"}', values: 1x15}
      - {series: 'afterclick_clearly_harmful{holdout="kept", arm="others"}', values: 1x15}
      - {series: 'afterclick_clearly_harmful{experiment="trial", arm="treatment"}', values: 0x15}
      - {series: 'afterclick_clearly_harmful{experiment="trial", arm="treatment-2"}', values: 1x15}
    alert_rule_test:
      - alertname: AfterclickSampleRatioMismatch
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, holdout: kept}
            exp_annotations: {summary: "The arms of kept are lopsided, so it can find harm but no gain."}
      - alertname: AfterclickHarmfulTreatment
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, experiment: trial, arm: treatment-2}
            exp_annotations: {summary: "In trial, treatment-2 is clearly worse than control."}
