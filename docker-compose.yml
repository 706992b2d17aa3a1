# A team server on one host. Copy .env.example to .env first; docs/deploying.md has the rest.
name: modelyard

x-database: &database
  MODELYARD_DATABASE_URL: postgresql://modelyard:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/modelyard

x-cluster: &cluster
  <<: *database
  MODELYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  MODELYARD_CONFIG: /etc/modelyard/config.toml
  LLM_COUNCIL_MODELS:
  LLM_COUNCIL_MODELS_QUICK:
  LLM_COUNCIL_MODELS_BALANCED:
  LLM_COUNCIL_MODELS_HIGH:
  LLM_COUNCIL_MODELS_REASONING:
  LLM_COUNCIL_CHAIRMAN:
  LLM_COUNCIL_DEFAULT_TIER:
  LLM_COUNCIL_TIMEOUT_MULTIPLIER:
  LLM_COUNCIL_COVERAGE_POLICY:
  LLM_COUNCIL_COVERAGE_ACK_REASONS:
  LLM_COUNCIL_SCREENING:
  LLM_COUNCIL_SCREEN_MIN_SCORE:
  LLM_COUNCIL_SCREEN_MAX_CHARS:

x-config: &config ./deploy/config:/etc/modelyard:ro

x-service: &service
  restart: unless-stopped
  logging: { driver: local }  # it rotates

x-modelyard: &modelyard
  <<: *service
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  volumes: [*config]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-probe: &probe
  interval: 10s
  timeout: 8s
  start_period: 30s

x-front-end: &front-end
  <<: *modelyard
  environment:
    <<: *cluster
    MODELYARD_ADMIN_TOKEN: ${MODELYARD_ADMIN_TOKEN:?set it in .env}
  stop_grace_period: 20s
  healthcheck:
    <<: *probe
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/ready')"]

x-worker: &worker
  <<: *modelyard
  stop_grace_period: 330s  # above timeouts.drain_s
  healthcheck:
    <<: *probe
    test: [CMD, sh, -c, "find /tmp/pulse -mmin -1 | grep -q ."]

services:
  api:
    <<: *front-end
    command: serve --host 0.0.0.0 --port 8787
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:8787:8787"]

  # MCP alone, for a network that should reach neither the rest of the API nor the dashboard.
  mcp:
    <<: *front-end
    command: mcp --http --host 0.0.0.0 --port 8787
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:8788:8787"]

  worker:
    <<: *worker
    command: worker --pulse-file /tmp/pulse
    environment:
      <<: *cluster
      OPENROUTER_API_KEY:
      REQUESTY_API_KEY:
      GEMINI_API_KEY:
      GLM_API_KEY:
      MINIMAX_API_KEY:
      COPILOT_GITHUB_TOKEN:

  flower:
    <<: *front-end
    command: flower --host 0.0.0.0 --port 5555
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

  migrate:
    <<: *modelyard
    command: migrate
    environment: *database
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    <<: *service
    # Stays at 17: stored data must open in every later release, and 19 cannot read this volume.
    image: postgres:17-alpine
    command: postgres -c max_connections=200
    environment:
      POSTGRES_USER: modelyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *probe
      # Over TCP, because the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, modelyard]

  # It saves nothing: whatever it loses is rebuilt from PostgreSQL.
  redis:
    <<: *service
    image: redis:8-alpine
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, ping]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    command: worker --providers local --concurrency 4 --pulse-file /tmp/pulse
    environment:
      <<: *cluster
      LOCAL_MODEL_BASE_URL: http://ollama:11434
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      # So that Ollama is stopped only once this worker has drained.
      ollama: { condition: service_healthy }

  ollama:
    <<: *service
    profiles: [gpu]
    image: ollama/ollama
    volumes: [ollama:/root/.ollama]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
    healthcheck:
      <<: *probe
      test: [CMD, ollama, list]

  worker-codex:
    <<: *worker
    profiles: [codex]
    build: { context: ., target: codex }
    command: >-
      worker --providers codex --concurrency 4 --pulse-file /tmp/pulse
      --owner ${CODEX_OWNER:-admin} ${CODEX_REPO:+--repo $CODEX_REPO}
    environment: *cluster
    # The home folder holds the host's id, Codex's login and the repositories.
    volumes: [*config, codex:/home/modelyard]
    # Codex's sandbox makes namespaces and mounts, which Docker's default profiles forbid.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined

volumes:
  postgres:
  ollama:
  codex:
