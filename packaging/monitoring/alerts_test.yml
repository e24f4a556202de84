# Each test has an hour of series, and counts the alerts that fire at its end.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  # A node that has answered before is down, unlike any other target.
  - interval: 1m
    input_series:
      - { series: 'up{job="j",instance="a"}', values: 1x5 0x55 }
      - { series: 'settmq_build_info{job="j",instance="a"}', values: 1x5 stale }
      - { series: 'up{job="j",instance="other"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqDown"}', value: 1 }

  # A node with no leader says so once, and not for each member.
  - interval: 1m
    input_series:
      - { series: 'settmq_cluster_serving{job="j",instance="a"}', values: 0x60 }
      - { series: 'settmq_cluster_member_running{job="j",instance="a",member="b"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqNotServing"}', value: 1 }

  # One member is missing from a cluster that serves.
  - interval: 1m
    input_series:
      - { series: 'settmq_cluster_serving{job="j",instance="a"}', values: 1x60 }
      - { series: 'settmq_cluster_member_running{job="j",instance="a",member="b"}', values: 0x60 }
      - { series: 'settmq_cluster_member_running{job="j",instance="a",member="c"}', values: 1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqMemberUnreachable"}', value: 1 }

  # Each alarm has its alert, but not that of a RabbitMQ.
  - interval: 1m
    input_series:
      - { series: 'settmq_build_info{job="j",instance="a"}', values: 1x60 }
      - { series: 'rabbitmq_alarms_memory_used_watermark{job="j",instance="a"}', values: 1x60 }
      - { series: 'rabbitmq_alarms_free_disk_space_watermark{job="j",instance="a"}', values: 1x60 }
      - { series: 'rabbitmq_alarms_file_descriptor_limit{job="j",instance="a"}', values: 1x60 }
      - { series: 'rabbitmq_alarms_memory_used_watermark{job="j",instance="rabbit"}', values: 1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqMemoryAlarm"}', value: 1 }
          - { labels: '{alertname="SettmqDiskAlarm"}', value: 1 }
          - { labels: '{alertname="SettmqDescriptorAlarm"}', value: 1 }

  # The disk fills, and is too full for moves.
  - interval: 1m
    input_series:
      - { series: 'settmq_build_info{job="j",instance="a"}', values: 1x60 }
      - { series: 'rabbitmq_disk_space_available_bytes{job="j",instance="a"}', values: 10000-50x60 }
      - { series: 'rabbitmq_disk_space_available_limit_bytes{job="j",instance="a"}', values: 256x60 }
      - { series: 'settmq_queues_waiting_for_room{job="j",instance="a"}', values: 2x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqDiskFillingUp"}', value: 1 }
          - { labels: '{alertname="SettmqWaitingForRoom"}', value: 1 }

  # Only the shares that refuse count, and only with a limit.
  - interval: 1m
    input_series:
      - { series: 'settmq_budget_used_bytes{job="j",instance="a",share="topology"}', values: 90x60 }
      - { series: 'settmq_budget_used_bytes{job="j",instance="a",share="clients"}', values: 90x60 }
      - { series: 'settmq_budget_used_bytes{job="j",instance="a",share="messages"}', values: 90x60 }
      - { series: 'settmq_budget_limit_bytes{job="j",instance="a",share="topology"}', values: 100x60 }
      - { series: 'settmq_budget_limit_bytes{job="j",instance="a",share="clients"}', values: 0x60 }
      - { series: 'settmq_budget_limit_bytes{job="j",instance="a",share="messages"}', values: 100x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqBudgetNearlyUsed"}', value: 1 }

  # Half of the commits take more than 0.8 s.
  - interval: 1m
    input_series:
      - { series: 'settmq_commit_duration_seconds_bucket{job="j",instance="a",le="0.8192"}', values: 0+10x60 }
      - { series: 'settmq_commit_duration_seconds_bucket{job="j",instance="a",le="1.6384"}', values: 0+20x60 }
      - { series: 'settmq_commit_duration_seconds_bucket{job="j",instance="a",le="+Inf"}', values: 0+20x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqSlowCommits"}', value: 1 }

  # What is damaged, lost, unanswered or left out.
  - interval: 1m
    input_series:
      - { series: 'settmq_damaged_records_total{job="j",instance="a"}', values: 1x60 }
      - { series: 'settmq_messages_lost_total{job="j",instance="a"}', values: 0x55 3x5 }
      - { series: 'settmq_exchange_messages_unanswered{job="j",instance="a"}', values: 1x60 }
      - { series: 'settmq_events_dropped_total{job="j",instance="a"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqDataDamaged"}', value: 1 }
          - { labels: '{alertname="SettmqMessagesLost"}', value: 1 }
          - { labels: '{alertname="SettmqHalfMessagesUnanswered"}', value: 1 }
          - { labels: '{alertname="SettmqEventsDropped"}', value: 1 }

  # Of three with old messages, one has no consumer and one is a stream.
  - interval: 1m
    input_series:
      - { series: 'settmq_queue_oldest_message_age_seconds{job="j",instance="a",vhost="/",queue="q"}', values: 0+60x60 }
      - { series: 'rabbitmq_queue_consumers{job="j",instance="a",vhost="/",queue="q"}', values: 1x60 }
      - { series: 'settmq_queue_oldest_message_age_seconds{job="j",instance="a",vhost="/",queue="idle"}', values: 0+60x60 }
      - { series: 'rabbitmq_queue_consumers{job="j",instance="a",vhost="/",queue="idle"}', values: 0x60 }
      - { series: 'settmq_queue_oldest_message_age_seconds{job="j",instance="a",vhost="/",queue="log"}', values: 0+60x60 }
      - { series: 'rabbitmq_queue_consumers{job="j",instance="a",vhost="/",queue="log"}', values: 1x60 }
      - { series: 'rabbitmq_queue_info{job="j",instance="a",vhost="/",queue="log",queue_type="rabbit_stream_queue"}', values: 1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqQueueBehind"}', value: 1 }

  # Of two groups that fall behind, one has no consumer.
  - interval: 1m
    input_series:
      - { series: 'settmq_group_lag_messages{job="j",instance="a",vhost="/",queue="q",group="g"}', values: 0+5x60 }
      - { series: 'settmq_group_consumers{job="j",instance="a",vhost="/",queue="q",group="g"}', values: 0x60 }
      - { series: 'settmq_group_lag_messages{job="j",instance="a",vhost="/",queue="q",group="h"}', values: 0+5x60 }
      - { series: 'settmq_group_consumers{job="j",instance="a",vhost="/",queue="q",group="h"}', values: 1x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="SettmqGroupStuck"}', value: 1 }

  # A sound node has no alert, also after a loss long ago and a failover.
  - interval: 1m
    input_series:
      - { series: 'settmq_build_info{job="j",instance="a"}', values: 1x60 }
      - { series: 'up{job="j",instance="a"}', values: 1x60 }
      - { series: 'settmq_cluster_serving{job="j",instance="a"}', values: 1x59 0 }
      - { series: 'rabbitmq_alarms_free_disk_space_watermark{job="j",instance="a"}', values: 0x60 }
      - { series: 'rabbitmq_disk_space_available_bytes{job="j",instance="a"}', values: 10000x60 }
      - { series: 'rabbitmq_disk_space_available_limit_bytes{job="j",instance="a"}', values: 256x60 }
      - { series: 'settmq_messages_lost_total{job="j",instance="a"}', values: 0x5 3x50 0x5 }
      - { series: 'settmq_damaged_records_total{job="j",instance="a"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []
