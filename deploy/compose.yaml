# The server, Prometheus and Grafana on one machine. See docs/monitoring.md.
name: inferry

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  inferry:
    <<: *confined
    image: inferry
    build: ..
    # Inside its container the server cannot see that its ports are published on loopback alone.
    command: [--model-repository=/models, --model-control-mode=poll, --allow-host=inferry]
    read_only: true
    volumes:
      - type: bind
        source: ${MODELS:?set it to the absolute path of a folder of models}
        target: /models
        read_only: true
        bind: {create_host_path: false}
      # For precompiled networks, up to INFERRY_CACHE_SIZE, and models that are named by hf://.
      - hub:/cache
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    # Longer than --exit-timeout-secs and the 3 s after it.
    stop_grace_period: 35s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    read_only: true
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/inferry.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  hub:
  prometheus:
  grafana:
