# One machine: PostgreSQL, Kafka, the web app, the stream, and the night for cron to start. See docs/deploy.md.
name: oncorisk

x-settings: &settings
  ONCORISK_TIMEZONE: ${TIMEZONE:?Set it in .env, such as America/Chicago}
  ONCORISK_LOG_FORMAT: json
  ONCORISK_ENGINES__CORES: "4" # by default every core, whose workers would not fit in mem_limit
  ONCORISK_WAREHOUSE__URL: postgresql://oncorisk@postgres/oncorisk
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}

x-oncorisk: &oncorisk
  image: oncorisk:0.2.0
  pull_policy: never # it is your own build
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {core: 0} # a core dump would hold patient data
  tmpfs: ["/tmp:exec,mode=1777"] # Java unpacks native libraries there, and Docker's default is noexec
  mem_limit: 8g
  shm_size: 3g # Ray's object store takes 30% of the memory limit
  stop_grace_period: 2m
  volumes: ["state:/var/lib/oncorisk"]
  networks: [backend]
  depends_on:
    postgres: {condition: service_healthy}

services:
  night:
    <<: *oncorisk
    profiles: [night]
    command: [run, /extracts]
    environment: *settings
    volumes:
      - state:/var/lib/oncorisk
      - type: bind
        source: ${EXTRACTS:?Set it in .env, to the folder of your extracts}
        target: /extracts
        read_only: true
        bind: {create_host_path: false}

  web:
    <<: *oncorisk
    command: [serve, --port, "8000"]
    restart: unless-stopped
    environment:
      <<: *settings
      ONCORISK_WEB__HOST: 0.0.0.0
      ONCORISK_WEB__TLS_CERTIFICATE: /run/secrets/certificate
      ONCORISK_WEB__TLS_KEY: /run/secrets/key
    secrets: [certificate, key]
    ports: ["${PUBLISH:-127.0.0.1:8443}:8000"]
    networks: [backend, default]

  stream:
    <<: *oncorisk
    command: [stream, --kafka, fhir, --score]
    restart: unless-stopped
    environment:
      <<: *settings
      ONCORISK_KAFKA__SERVERS: kafka:9092
      ONCORISK_KAFKA__TLS: "false"
    depends_on:
      postgres: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: oncorisk
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    # By default the server logs a failed statement and its row, which may name a patient.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    shm_size: 256m
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [backend]
    healthcheck:
      # Over TCP, because the server that initialises the database answers on the socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oncorisk]
      interval: 5s
      start_period: 1m

  # It has neither TLS nor sign-in, so it publishes no port. Producers join the network oncorisk_backend.
  kafka:
    image: apache/kafka:3.9.1
    restart: unless-stopped
    environment:
      CLUSTER_ID: b25jb3Jpc2stY29tcG9zZQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    networks: [backend]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 30s
      start_period: 1m

  topic:
    image: apache/kafka:3.9.1
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic fhir --partitions 4
    networks: [backend]
    depends_on:
      kafka: {condition: service_healthy}

networks:
  backend: {internal: true}

volumes:
  state:
  postgres:
  kafka:

secrets:
  certificate: {file: tls/chain.pem}
  key: {file: tls/key.pem}
