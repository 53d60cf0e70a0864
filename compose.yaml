# A fleet that serves the order example. docs/how-to/fleet.md explains it.

x-statebound: &statebound
  build: .
  init: true
  restart: unless-stopped
  # A worker that is told to stop finishes the turn in hand first.
  stop_grace_period: 2m
  depends_on:
    postgres: {condition: service_healthy}
  volumes:
    - ./examples/order:/machines:ro
    - shop:/data

x-database: &database
  STATEBOUND_DB: postgresql://statebound@postgres/statebound
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: statebound
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image first starts a server that listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=statebound]
      interval: 2s
      retries: 30

  server:
    <<: *statebound
    command: [serve, /machines/order.yaml, --host=0.0.0.0, --port=8321, "--public-url=http://localhost:8321"]
    environment:
      <<: *database
      STATEBOUND_TOKEN: ${STATEBOUND_TOKEN:?choose a token for the operator}
    ports:
      - 127.0.0.1:8321:8321

  worker:
    <<: *statebound
    command: [worker, /machines/order.yaml, --log-format=json]
    environment: *database
    deploy: {replicas: 2}

volumes:
  database:
  shop:
