# Written by `wayside init DIR --compose`, which overwrites it. Keep changes in an override file.
#
#   docker compose up                  the dashboard is at http://127.0.0.1:8080
#   docker compose down                keeps the fleet's keys, rounds and model
#   docker compose down --volumes      deletes them
#
# docs/testbed.md lists the variables.

name: wayside

x-service: &service
  init: true  # Services handle no signals, and as PID 1 they would ignore SIGTERM.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 5m, max-file: "2"}}

# One service builds each image, and the others name it.
x-learn: &learn
  <<: *service
  image: wayside-learn
  pull_policy: never

x-provisioned: &provisioned
  provision: {condition: service_completed_successfully}

x-health: &health {interval: 10s, timeout: 10s, retries: 3, start_period: 5m}

x-data: &data
  type: bind
  source: ${WAYSIDE_DATA:-/dev/null}
  target: /data
  read_only: true
  bind: {create_host_path: false}

x-task: &task
  WAYSIDE_DATA: ${WAYSIDE_DATA:+/data}
  WAYSIDE_SEED: ${WAYSIDE_SEED:-0}
  WAYSIDE_SPLIT: ${WAYSIDE_SPLIT:-iid}
  WAYSIDE_SELECTION: ${WAYSIDE_SELECTION:-hybrid}
  WAYSIDE_ATTACK: ${WAYSIDE_ATTACK:-}
  WAYSIDE_PROXIMAL: ${WAYSIDE_PROXIMAL:-0}
  OMP_NUM_THREADS: ${TRAINING_THREADS:-1}

x-rsu: &rsu
  <<: *service
  image: wayside-rsu
  pull_policy: never
  command: serve rsu /member --bind 0.0.0.0:7001
  environment: {OMP_NUM_THREADS: 1}
  restart: "no"  # A killed RSU stays down until someone starts it.
  depends_on: *provisioned
  networks: [radio, backhaul]
  labels: {wayside.links: "radio,backhaul"}

x-vehicle: &vehicle
  <<: *learn
  environment: *task
  cpu_shares: 128  # RSUs and the REST API answer at once, however busy training keeps the cores.
  restart: on-failure:5
  depends_on: *provisioned
  networks: [radio]
  labels: {wayside.links: radio}
  healthcheck: {<<: *health, test: [CMD, python, -m, wayside_services.testbed.health, vehicle, /member]}

# The CA's key is in the `office` volume, which only `provision` and `office` mount. Neither keeps running.
x-whole-fleet: &whole-fleet
  - office:/fleet
  - redis-access:/redis
  - *data
  - reputation:/fleet/reputation
  - rsu-1:/fleet/rsu-1
  - rsu-1-state:/fleet/rsu-1/state
  - rsu-2:/fleet/rsu-2
  - rsu-2-state:/fleet/rsu-2/state
  - rsu-3:/fleet/rsu-3
  - rsu-3-state:/fleet/rsu-3/state
  - rsu-4:/fleet/rsu-4
  - rsu-4-state:/fleet/rsu-4/state
  - rsu-5:/fleet/rsu-5
  - rsu-5-state:/fleet/rsu-5/state
  - vehicle-1:/fleet/vehicle-1
  - vehicle-2:/fleet/vehicle-2
  - vehicle-3:/fleet/vehicle-3
  - vehicle-4:/fleet/vehicle-4
  - vehicle-5:/fleet/vehicle-5

services:
  provision:
    <<: *learn
    build: {context: ".", dockerfile: deploy/Dockerfile, target: learn}
    command:
      - "provision"
      - "/fleet"
      - "/redis"
      - "--owner=wayside"
      - "--vehicles=5"
      - "--rsus=5"
      - "--threshold=3"
      - "--smallest-cohort=3"
      - "--scoring=private"
      - "--judges=3"
      - "--momentum=0.6"
      - "--task=wayside.perception.task:PerceptionTask"
    environment:
      <<: *task
      WAYSIDE_MODEL: ${WAYSIDE_MODEL:-}
      WAYSIDE_IMAGE_SIZE: ${WAYSIDE_IMAGE_SIZE:-}
      WAYSIDE_TASK_OPTION: ${WAYSIDE_TASK_OPTION:-}
    # New volumes are root's. It hands them to the owner, and becomes the owner before all else.
    user: root
    cap_add: [CHOWN, SETGID, SETUID]
    network_mode: none
    volumes: *whole-fleet

  # docker compose run --rm office revoke /fleet vehicle-1
  office:
    <<: *learn
    profiles: [office]
    environment: {WAYSIDE_URL: "http://console:8080"}
    networks: [console]
    volumes: *whole-fleet

  redis:
    <<: *service
    image: redis:7-bookworm
    command: >-
      redis-server /access/redis.conf --dir /data --save ""
      --appendonly yes --appendfsync always --maxmemory-policy noeviction
    user: redis
    restart: on-failure:5
    depends_on: *provisioned
    networks: [store]
    labels: {wayside.links: store}
    volumes: ["redis-access:/access:ro", "redis-state:/data"]
    healthcheck: {<<: *health, test: "redis-cli ping | grep -q NOAUTH"}

  reputation:
    <<: *learn
    # It listens on the console network alone, so that no RSU reaches the REST API either.
    command: >-
      serve reputation /member --config /member/store.toml --host console --published-on-loopback
      --gather 5 --gather-s 120
    environment: *task
    restart: on-failure:5
    depends_on: {<<: *provisioned, redis: {condition: service_started}}
    networks: {backhaul: {}, store: {}, console: {aliases: [console]}}
    labels: {wayside.links: "backhaul,store"}
    ports: ["127.0.0.1:${WAYSIDE_PORT:-8080}:8080"]
    volumes: ["reputation:/member:ro", "reputation-state:/member/state", *data]
    healthcheck: {<<: *health, test: [CMD, python, -m, wayside_services.testbed.health, reputation, "console:8080"]}

  rsu-1:
    <<: *rsu
    build: {context: ".", dockerfile: deploy/Dockerfile, target: rsu}
    volumes: ["rsu-1:/member:ro", "rsu-1-state:/member/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, wayside_services.testbed.health, rsu, /member, "127.0.0.1:7001", rsu-1.rsu.wayside]

  rsu-2:
    <<: *rsu
    volumes: ["rsu-2:/member:ro", "rsu-2-state:/member/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, wayside_services.testbed.health, rsu, /member, "127.0.0.1:7001", rsu-2.rsu.wayside]

  rsu-3:
    <<: *rsu
    volumes: ["rsu-3:/member:ro", "rsu-3-state:/member/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, wayside_services.testbed.health, rsu, /member, "127.0.0.1:7001", rsu-3.rsu.wayside]

  rsu-4:
    <<: *rsu
    volumes: ["rsu-4:/member:ro", "rsu-4-state:/member/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, wayside_services.testbed.health, rsu, /member, "127.0.0.1:7001", rsu-4.rsu.wayside]

  rsu-5:
    <<: *rsu
    volumes: ["rsu-5:/member:ro", "rsu-5-state:/member/state"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, wayside_services.testbed.health, rsu, /member, "127.0.0.1:7001", rsu-5.rsu.wayside]

  vehicle-1:
    <<: *vehicle
    command: serve vehicle /member --part 1/5
    volumes: ["vehicle-1:/member:ro", "vehicle-1-state:/member/state", *data]

  vehicle-2:
    <<: *vehicle
    command: serve vehicle /member --part 2/5
    volumes: ["vehicle-2:/member:ro", "vehicle-2-state:/member/state", *data]

  vehicle-3:
    <<: *vehicle
    command: serve vehicle /member --part 3/5
    volumes: ["vehicle-3:/member:ro", "vehicle-3-state:/member/state", *data]

  vehicle-4:
    <<: *vehicle
    command: serve vehicle /member --part 4/5
    volumes: ["vehicle-4:/member:ro", "vehicle-4-state:/member/state", *data]

  vehicle-5:
    <<: *vehicle
    command: serve vehicle /member --part 5/5
    volumes: ["vehicle-5:/member:ro", "vehicle-5-state:/member/state", *data]

networks:
  radio: {internal: true}
  backhaul: {internal: true}
  store: {internal: true}
  console: {}

volumes:
  office:
  redis-access:
  redis-state:
  reputation:
  reputation-state:
  rsu-1:
  rsu-1-state:
  rsu-2:
  rsu-2-state:
  rsu-3:
  rsu-3-state:
  rsu-4:
  rsu-4-state:
  rsu-5:
  rsu-5-state:
  vehicle-1:
  vehicle-1-state:
  vehicle-2:
  vehicle-2-state:
  vehicle-3:
  vehicle-3-state:
  vehicle-4:
  vehicle-4-state:
  vehicle-5:
  vehicle-5-state:
