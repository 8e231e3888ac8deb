# Prometheus alert rules for agb's /metrics. docs/guides/watching.md has the scrape job that they expect.
groups:
  - name: agb
    rules:
      - alert: AgbDown
        expr: up{job="agb"} == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The coordinator does not answer.

      - alert: AgbUnhealthy
        expr: agb_health{colour="red"} == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Something has stopped work. `agbctl status` says what.

      - alert: AgbBreakerTripped
        expr: agb_breaker_tripped == 1
        labels: { severity: critical }
        annotations:
          summary: "The failure breaker has paused {{ $labels.repo }}."

      - alert: AgbScannerSilent
        expr: time() - agb_scanner_heartbeat_timestamp_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The scanner's heartbeat has stopped.

      - alert: AgbNoMachine
        expr: sum without (agent) (agb_agent_online) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: No machine is online.

      - alert: AgbTicketStalled
        expr: agb_tickets_stalled > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A ticket has been quiet for too long.

      - alert: AgbDiskLow
        expr: agb_agent_disk_free_bytes < agb_agent_disk_guard_bytes
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} has too little disk to take work."

      - alert: AgbPoolStopped
        expr: agb_pool_cap == 0 and agb_pool_configured_cap > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} has started nothing for longer than a 5-hour window."

      - alert: AgbStandbyNotReady
        expr: agb_standby_ready == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.standby }} could not take over."

      # What deploy/kubernetes/agents.yaml scales on.
      - record: agb:wanted_slots
        expr: agb_startable_clumps + agb_leases
