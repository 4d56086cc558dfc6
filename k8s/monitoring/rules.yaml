# `spec` is an ordinary Prometheus rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: afterclick
spec:
  groups:
    - name: afterclick.arms
      rules:
        # Per second, over the last hour.
        - record: arm:afterclick_impressions:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_impressions_total[1h]))
        - record: arm:afterclick_clicks:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_clicks_total[1h]))
        - record: arm:afterclick_conversions:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_conversions_total[1h]))
        - record: arm:afterclick_same_category_impressions:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_same_category_impressions_total[1h]))
        - record: arm:afterclick_same_category_clicks:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_same_category_clicks_total[1h]))
        - record: arm:afterclick_cross_category_impressions:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_cross_category_impressions_total[1h]))
        - record: arm:afterclick_cross_category_clicks:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_cross_category_clicks_total[1h]))
        - record: arm:afterclick_revenue:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_revenue_total[1h]))
        - record: arm:afterclick_gmv:rate1h
          expr: sum by (experiment, holdout, arm) (rate(afterclick_gmv_total[1h]) - rate(afterclick_refunded_total[1h]))
        # Where a denominator is zero, the ratio has no series.
        - record: arm:afterclick_ctr:ratio_rate1h
          expr: arm:afterclick_clicks:rate1h / (arm:afterclick_impressions:rate1h > 0)
        - record: arm:afterclick_cvr:ratio_rate1h
          expr: arm:afterclick_conversions:rate1h / (arm:afterclick_clicks:rate1h > 0)
        - record: arm:afterclick_ctcvr:ratio_rate1h
          expr: arm:afterclick_conversions:rate1h / (arm:afterclick_impressions:rate1h > 0)
        - record: arm:afterclick_s_ctr:ratio_rate1h
          expr: arm:afterclick_same_category_clicks:rate1h / (arm:afterclick_same_category_impressions:rate1h > 0)
        - record: arm:afterclick_c_ctr:ratio_rate1h
          expr: arm:afterclick_cross_category_clicks:rate1h / (arm:afterclick_cross_category_impressions:rate1h > 0)
        - record: arm:afterclick_roi:ratio_rate1h
          expr: arm:afterclick_gmv:rate1h / (arm:afterclick_revenue:rate1h > 0)
        - record: arm:afterclick_ccer:ratio_rate1h
          expr: |
            arm:afterclick_cross_category_impressions:rate1h
              / (arm:afterclick_cross_category_impressions:rate1h + arm:afterclick_same_category_impressions:rate1h > 0)

    - name: afterclick.serving
      rules:
        - alert: AfterclickDown
          expr: up{job="afterclick"} == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Prometheus cannot scrape afterclick.
        - alert: AfterclickErrors
          expr: |
            sum by (route) (rate(afterclick_http_responses_total{status=~"5.."}[5m]))
              / sum by (route) (rate(afterclick_http_responses_total[5m])) > 0.01
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.route }} fail."
        - alert: AfterclickSlowRanking
          expr: |
            histogram_quantile(0.99,
              sum by (le) (rate(afterclick_http_duration_seconds_bucket{route="/v1/rank"}[5m]))) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The 99th percentile of ranking latency is above 100 ms.
        - alert: AfterclickDegraded
          expr: |
            sum(rate(afterclick_degraded_replies_total[5m]))
              / sum(rate(afterclick_http_responses_total{route="/v1/rank", status="200"}[5m])) > 0.05
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of rankings are made without all of their features."
        - alert: AfterclickDatabaseDown
          expr: min(afterclick_database_up) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The database does not answer, so events are being refused.
        - alert: AfterclickVersionNotLoaded
          expr: max(afterclick_failed_versions) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica cannot load a live version. Run afterclick status to see why.
        - alert: AfterclickStaleFeatures
          # The refresh interval comes from the database, so its last known value bridges an outage.
          expr: |
            max(afterclick_feature_age_seconds)
              > 3 * max(last_over_time(afterclick_feature_refresh_seconds[1d]))
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Aggregates are {{ $value | humanizeDuration }} old."

    - name: afterclick.models
      rules:
        - record: model:afterclick_predicted_clicks:increase6h
          expr: sum by (model) (increase(afterclick_predicted_clicks_total[6h]))
        - record: model:afterclick_calibration:ratio_increase6h
          expr: |
            sum by (model) (increase(afterclick_scored_clicks_total[6h]))
              / (model:afterclick_predicted_clicks:increase6h > 0)
        - alert: AfterclickCalibrationDrift
          # With 500 clicks expected, chance alone moves the ratio by about 5%.
          expr: |
            (model:afterclick_calibration:ratio_increase6h < 0.75
              or model:afterclick_calibration:ratio_increase6h > 1.25)
            and model:afterclick_predicted_clicks:increase6h > 500
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.model }} gets {{ $value | humanizePercentage }} of the clicks that it predicts."
        - alert: AfterclickSampleRatioMismatch
          expr: max by (experiment, holdout) (afterclick_sample_ratio_mismatch) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The arms of {{ $labels.experiment }}{{ $labels.holdout }} are lopsided, so it can find harm but no gain."
        - alert: AfterclickHarmfulTreatment
          expr: max by (experiment, arm) (afterclick_clearly_harmful{experiment!=""}) == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "In {{ $labels.experiment }}, {{ $labels.arm }} is clearly worse than control."
