# Alerts for the metrics on --prometheus-addr. Those about one queue or group need a scrape of
# /metrics/per-object. Test a change with: promtool test rules alerts_test.yml
groups:
  - name: settmq
    rules:
      - alert: SettmqDown
        expr: up == 0 and on (job, instance) max_over_time(settmq_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: SettmqNotServing
        expr: settmq_cluster_serving == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no leader, and serves no clients"

      - alert: SettmqMemberUnreachable
        expr: settmq_cluster_member_running == 0 and on (job, instance) settmq_cluster_serving == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not hear from the member {{ $labels.member }}"

      - alert: SettmqMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark == 1 and on (job, instance) settmq_build_info
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is short of memory, and blocks publishers"

      - alert: SettmqDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark == 1 and on (job, instance) settmq_build_info
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is short of disk space, and publishers are blocked"

      - alert: SettmqDescriptorAlarm
        expr: rabbitmq_alarms_file_descriptor_limit == 1 and on (job, instance) settmq_build_info
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is short of file descriptors, and publishers are blocked"

      - alert: SettmqDiskFillingUp
        expr: |
          predict_linear(rabbitmq_disk_space_available_bytes[1h], 6 * 3600) < rabbitmq_disk_space_available_limit_bytes
          and on (job, instance) settmq_build_info
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "At this rate {{ $labels.instance }} raises its disk alarm within six hours"

      - alert: SettmqWaitingForRoom
        expr: settmq_queues_waiting_for_room > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is too full to move dead letters and due messages"

      - alert: SettmqBudgetNearlyUsed
        expr: settmq_budget_used_bytes{share=~"topology|clients|retained"} / (settmq_budget_limit_bytes > 0) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will soon refuse more {{ $labels.share }}; raise its memory limit"

      - alert: SettmqSlowCommits
        expr: histogram_quantile(0.99, rate(settmq_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits on {{ $labels.instance }} are slow, and confirms wait for them"

      - alert: SettmqDataDamaged
        expr: settmq_damaged_records_total > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has found damaged data; run settmq check"

      - alert: SettmqMessagesLost
        expr: increase(settmq_messages_lost_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Dead letters or due messages reach no queue on {{ $labels.instance }}; run settmq list unroutable"

      - alert: SettmqHalfMessagesUnanswered
        expr: settmq_exchange_messages_unanswered > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Half messages on {{ $labels.instance }} have had their last check, and wait for a decision"

      - alert: SettmqQueueBehind
        # Only a queue with consumers can be behind, and a stream keeps what has been read.
        expr: |
          settmq_queue_oldest_message_age_seconds > 900 and rabbitmq_queue_consumers > 0
          unless on (job, instance, vhost, queue) rabbitmq_queue_info{queue_type="rabbit_stream_queue"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The consumers of {{ $labels.queue }} in {{ $labels.vhost }} are more than 15 minutes behind"

      - alert: SettmqGroupStuck
        expr: settmq_group_lag_messages{group!=""} > settmq_group_lag_messages offset 10m and settmq_group_consumers == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The group {{ $labels.group }} of {{ $labels.queue }} has no consumer, and falls behind"

      - alert: SettmqEventsDropped
        expr: increase(settmq_events_dropped_total[10m]) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} has left out events of amq.rabbitmq.event"
