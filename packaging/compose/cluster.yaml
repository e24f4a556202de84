# Three nodes on one machine, to try a cluster:
#   export PASSWORD=... CLUSTER_SECRET=$(openssl rand -hex 32)
#   docker compose -f packaging/compose/cluster.yaml up
# No node may wait for another to be healthy, since none is until all have started.
name: settmq-cluster

x-node: &node
  image: settmq
  pull_policy: never
  restart: unless-stopped
  secrets: [cluster]

x-environment: &environment
  SETTMQ_PEERS: n1=n1:25672,n2=n2:25672,n3=n3:25672
  SETTMQ_CLUSTER_ADDR: ":25672"
  SETTMQ_CLUSTER_SECRET_FILE: /run/secrets/cluster
  SETTMQ_DEFAULT_USER: admin
  SETTMQ_DEFAULT_PASS: ${PASSWORD:?set PASSWORD to the password for admin}

services:
  n1:
    <<: *node
    build: ../..
    environment: { <<: *environment, SETTMQ_NODE_ID: n1 }
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["n1:/var/lib/rabbitmq"]
  n2:
    <<: *node
    environment: { <<: *environment, SETTMQ_NODE_ID: n2 }
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["n2:/var/lib/rabbitmq"]
  n3:
    <<: *node
    environment: { <<: *environment, SETTMQ_NODE_ID: n3 }
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["n3:/var/lib/rabbitmq"]

secrets:
  cluster:
    environment: CLUSTER_SECRET

volumes:
  n1:
  n2:
  n3:
