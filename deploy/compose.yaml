# The portal on one machine, with jobs on the cluster of a kubeconfig. See docs/operators/deploying.md.
name: jobdeck

x-portal: &portal
  image: jobdeck:0.2.0
  pull_policy: never  # setup builds it
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # Any other setting. Without JOBDECK_S3_URL there, files are kept in the database.
  env_file: [{path: jobdeck.env, required: false}]
  environment:
    JOBDECK_DATABASE_URL: postgres://jobdeck@database/jobdeck
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    JOBDECK_REDIS_URL: redis://redis/0
    JOBDECK_SECRET_KEY: ${JOBDECK_SECRET_KEY:?}
    JOBDECK_ADMIN_PASSWORD: ${JOBDECK_ADMIN_PASSWORD:?}
    JOBDECK_PUBLIC_URL: ${JOBDECK_PUBLIC_URL:-http://localhost:8000}
  volumes:
    - &kubeconfig ${JOBDECK_KUBECONFIG:?}:/etc/jobdeck/kubeconfig:ro
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: jobdeck, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, jobdeck], interval: 2s, retries: 30}
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]
  setup:
    <<: *portal
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: "no"
    command: [sh, -c, jobdeck manage migrate && jobdeck manage bootstrap --kubeconfig /etc/jobdeck/kubeconfig]
    depends_on:
      database: {condition: service_healthy}
      redis: {condition: service_started}
  web:
    <<: *portal
    ports: ["127.0.0.1:8000:8000"]
    tmpfs: []
    volumes: [*kubeconfig, /tmp]  # on the disk, since large uploads pass through it
  worker:
    <<: *portal
    command: [celery, -A, portal.celery, worker]
  beat:
    <<: *portal
    command: [celery, -A, portal.celery, beat]
  watcher:
    <<: *portal
    command: [jobdeck, manage, watch]

volumes:
  database:
