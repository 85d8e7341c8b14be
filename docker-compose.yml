# Set POSTGRES_PASSWORD and TILEWRIGHT_TOKEN, in the environment or in a .env file. See docs/fleet.md.

x-environment: &environment
  # The password stays out of the URL, so it can hold any character.
  TILEWRIGHT_DB: postgresql://tilewright@postgres:5432/tilewright
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}

x-app: &app
  build:
    context: .
    target: app
  init: true
  restart: unless-stopped
  environment: *environment
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tilewright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tilewright]
      interval: 2s
      retries: 30

  migrate:
    <<: *app
    command: [tilewright, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  service:
    <<: *app
    command: [tilewright, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      TILEWRIGHT_TOKEN: ${TILEWRIGHT_TOKEN:?choose a token for the service's writes}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s

  model-worker:
    <<: *app
    command: [tilewright, worker, --runner, model]

  npu-worker:
    <<: *app
    profiles: [npu]
    build:
      context: .
      target: npu
      args:
        CANN_IMAGE: ${CANN_IMAGE:-ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11}
        TORCH_NPU: ${TORCH_NPU:-torch_npu==2.9.0}
        TORCH_INDEX: ${TORCH_INDEX:-}
    command: [tilewright, worker, --runner, npu, --python, /usr/local/bin/npu-python]
    # It finishes the measurement in hand first.
    stop_grace_period: 3m
    environment:
      <<: *environment
      CATLASS_HOME: /opt/catlass
    devices:
      - /dev/davinci${NPU_DEVICE:-0}
      - /dev/davinci_manager
      - /dev/devmm_svm
      - /dev/hisi_hdc
    volumes:
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
      - /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64:ro
      - /usr/local/Ascend/driver/version.info:/usr/local/Ascend/driver/version.info:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro
      - ${CATLASS_HOME:-/opt/catlass}:/opt/catlass:ro
      - compiled:/root/.cache

volumes:
  postgres:
  compiled:
