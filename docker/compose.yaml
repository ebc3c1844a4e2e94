# Two nodes that share PostgreSQL, behind Kamailio. docs/cluster.md explains it.
# It needs Docker Compose 2.23.1 or later, for the `content` of a config.
#
# Audio goes straight between the switch and a node, so these use the host's network: a published range of
# 10,000 UDP ports would put Docker's NAT in the way of every packet.
name: ivr

x-allow: &allow ${IVR_ADDRESS:-127.0.0.1}/32,${IVR_SWITCHES:-127.0.0.0/8}

x-confined: &confined
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *confined
  build: {context: .., dockerfile: docker/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  volumes:
    - data:/data
    - keys:/keys
    - cache:/cache
    - ${IVR_PLAN_FOLDER:-../dialplans}:/plans:ro
  working_dir: /plans
  ulimits: {nofile: 16384}
  # Longer than IVR_DRAIN_S, so that calls in progress finish before Docker kills the node.
  stop_grace_period: 130s
  depends_on:
    postgres: {condition: service_healthy}
    # So that Kamailio stops last: a draining node's BYEs go through it.
    kamailio: {condition: service_started}

x-settings: &settings
  IVR_ALLOW: *allow
  IVR_DATABASE_URL: postgresql://ivr:${POSTGRES_PASSWORD:?choose a password of letters and digits}@127.0.0.1:5432/ivr
  IVR_ENCODER: ${IVR_ENCODER:-}
  IVR_WEBHOOK_URL: ${IVR_WEBHOOK_URL:-}
  IVR_WEBHOOK_SECRET: ${IVR_WEBHOOK_SECRET:-}

services:
  node1:
    <<: *node
    command: >-
      serve ${IVR_PLANS:-} --sip ${IVR_ADDRESS:-127.0.0.1}:5071 --http ${IVR_ADDRESS:-127.0.0.1}:8081
      --rtp-ports 10000-14999
    environment:
      <<: *settings
      HEALTH_AT: ${IVR_ADDRESS:-127.0.0.1}:8081

  node2:
    <<: *node
    command: >-
      serve ${IVR_PLANS:-} --sip ${IVR_ADDRESS:-127.0.0.1}:5072 --http ${IVR_ADDRESS:-127.0.0.1}:8082
      --rtp-ports 15000-19999
    environment:
      <<: *settings
      HEALTH_AT: ${IVR_ADDRESS:-127.0.0.1}:8082

  kamailio:
    <<: *confined
    build: {context: ., dockerfile: kamailio.Dockerfile}
    command: >-
      -DD -E -m 128 -Y /tmp -f /etc/kamailio/kamailio.cfg
      -l udp:${IVR_ADDRESS:-127.0.0.1}:5060 -l tcp:${IVR_ADDRESS:-127.0.0.1}:5060
    environment:
      IVR_ALLOW: *allow
      IVR_NODES: /etc/kamailio/dispatcher.list
    volumes:
      - ./kamailio.cfg:/etc/kamailio/kamailio.cfg:ro
    configs:
      - {source: nodes, target: /etc/kamailio/dispatcher.list}

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: ivr
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ivr]
      interval: 2s
      retries: 30

configs:
  nodes:
    content: |
      1 sip:${IVR_ADDRESS:-127.0.0.1}:5071
      1 sip:${IVR_ADDRESS:-127.0.0.1}:5072

volumes:
  cache:
  data:
  database:
  keys:
