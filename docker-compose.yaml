# Airflow, PostgreSQL, a Spark cluster and the look-up server. Run deploy/make-env once, and then:
#   docker compose up --build --scale spark-worker=2
name: itemcf

x-environment: &environment
  ITEMCF_CONFIG: /etc/itemcf/itemcf.toml
  ITEMCF_CACHE: /var/lib/itemcf/cache

x-image: &image
  image: itemcf:local
  pull_policy: never  # The service `migrate` builds it.
  init: true
  restart: unless-stopped
  volumes:
    - ./deploy:/etc/itemcf:ro
    - ./data:/data:ro
    - shared:/var/lib/itemcf

x-airflow-environment: &airflow-environment
  <<: *environment
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
  AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS: "15"
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/itemcf/dags
  AIRFLOW__CORE__PLUGINS_FOLDER: /opt/itemcf/plugins
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run deploy/make-env}
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /tmp/itemcf-passwords.json
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run deploy/make-env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run deploy/make-env}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run deploy/make-env}@postgres:5432/airflow
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /var/lib/itemcf/logs
  AIRFLOW_CONN_ITEMCF_SPARK: '{"conn_type": "spark", "host": "spark://spark-master:7077"}'

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  depends_on:
    migrate: {condition: service_completed_successfully}

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, --host, postgres, --port, "5432"]
      interval: 5s

  migrate:
    <<: *airflow
    build: .  # Only here, because Compose fails when several services build one tag.
    command: [airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run deploy/make-env}
    command:
      - bash
      - -c
      - >-
        (umask 077 && printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > /tmp/itemcf-passwords.json)
        && exec airflow api-server --host 0.0.0.0 --port 8080
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://api-server:8080/api/v2/version"]

  scheduler:
    <<: *airflow
    command: [python, -m, itemcf_tasks.orchestration.warm, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  serve:
    <<: *image
    entrypoint: []  # It needs no Airflow.
    environment:
      <<: *environment
      ITEMCF_TOKEN: ${SERVE_TOKEN:-}  # Without one it refuses to start, and the other services still run.
    command: [itemcf, serve, /var/lib/itemcf/store, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://localhost:8000/health"]

  spark-master:
    <<: *image
    entrypoint: []  # The image's own entry point waits for Airflow's database.
    environment:
      <<: *environment
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false  # That port would take jobs from anyone.
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master, --port, "7077", --webui-port, "8090"]
    ports:
      - 127.0.0.1:8090:8090
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://spark-master:8090/json/"]

  spark-worker:
    <<: *image
    entrypoint: []
    environment: *environment
    command:
      - spark-class
      - org.apache.spark.deploy.worker.Worker
      - --cores  # Otherwise each worker would offer every core of the host.
      - ${SPARK_WORKER_CORES:-2}
      - --webui-port
      - "8091"
      - --work-dir
      - /tmp/spark-work
      - spark://spark-master:7077
    depends_on:
      spark-master: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://localhost:8091/json/"]

volumes:
  postgres:
  shared:
