# One node: PASSWORD=... docker compose -f packaging/compose/single.yaml up
name: settmq

services:
  settmq:
    image: settmq
    build: ../..
    restart: unless-stopped
    environment:
      SETTMQ_DEFAULT_USER: admin
      SETTMQ_DEFAULT_PASS: ${PASSWORD:?set PASSWORD to the password for admin}
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - data:/var/lib/rabbitmq

volumes:
  data:
