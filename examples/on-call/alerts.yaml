# Rules for the metrics of `step status -o prometheus`.
groups:
  - name: step
    rules:
      - alert: UpgradeStuck
        # A wait for a person or for another component is no fault, so that has a rule of its own.
        expr: |
          time() - step_upgrade_stopped_timestamp_seconds > 30 * 60
          and ignoring (target, failed_step, held) step_upgrade_info{held=""}
        labels: {severity: page}
        annotations:
          summary: The upgrade of {{ $labels.component }} on {{ $labels.context }} has stopped. Begin with step status.
      - alert: UpgradeHeld
        expr: |
          time() - step_upgrade_stopped_timestamp_seconds > 4 * 3600
          and ignoring (target, failed_step, held) step_upgrade_info{held!=""}
        labels: {severity: ticket}
        annotations:
          summary: The upgrade of {{ $labels.component }} on {{ $labels.context }} waits for an approval or another component.
      - alert: UpgradeRecordUnreadable
        expr: step_record_readable == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The record of {{ $labels.component }} on {{ $labels.context }} cannot be read.
      - alert: UpgradeMetricsStale
        expr: time() - step_status_timestamp_seconds > 3600 or absent(step_status_timestamp_seconds)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Nothing has run step status lately, so the other rules cannot fire.
