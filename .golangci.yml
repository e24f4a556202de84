version: "2"

linters:
  default: standard
  enable:
    - bidichk # invisible characters in source
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint # comparisons that miss a wrapped error
    - gocheckcompilerdirectives
    - nolintlint
  exclusions:
    rules:
      - { path: _test\.go, linters: [errorlint] } # a test may ask for the very error
  settings:
    errorlint:
      errorf: false # %v is how a cause is kept from callers on purpose
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports run one way, from the top of this list to the bottom. Tests may
      # import anything.
      #   cmd
      #   broker, tool
      #   node
      #   amqp, amqp10, mqtt, stomp, management, shovel, relay
      #   connection
      #   session, listener, cluster
      #   importer, carry
      #   vhost
      #   backlog, outbox
      #   exchange, queue, auth
      #   history, argument, stream, quota, blocklog
      #   binding, persistence, wire, commit
      #   message
      #   field
      rules:
        badger:
          files: ["!$test", "!${config-path}/persistence/diskstore/**"]
          deny:
            - { pkg: github.com/dgraph-io/badger, desc: only diskstore knows Badger }
        badger-files:
          files: ["!$test", "!${config-path}/persistence/diskstore/internal/badgerfile/**"]
          deny:
            - { pkg: github.com/dgraph-io/badger/v4/fb, desc: only badgerfile knows Badger's files }
            - { pkg: github.com/dgraph-io/badger/v4/pb, desc: only badgerfile knows Badger's files }
            - { pkg: github.com/dgraph-io/badger/v4/skl, desc: only badgerfile knows Badger's files }
            - { pkg: github.com/dgraph-io/badger/v4/table, desc: only badgerfile knows Badger's files }
            - { pkg: github.com/dgraph-io/badger/v4/y, desc: only badgerfile knows Badger's files }
            - { pkg: github.com/dgraph-io/ristretto, desc: only badgerfile knows Badger's files }
        frames:
          files: ["!$test", "!${config-path}/amqp/**", "!${config-path}/internal/tool/bench/**"]
          deny:
            - { pkg: github.com/settmq/settmq/internal/wire$, desc: only amqp and bench know frames }
        protocols:
          files: ["!$test", "${config-path}/{amqp,internal/connection,internal/stomp,internal/mqtt,internal/amqp10,internal/shovel}/**"]
          list-mode: strict
          allow: # a protocol stands on session, and reaches nothing of the core below it
            - $gostd
            - github.com/dustin/go-humanize
            - github.com/rabbitmq/amqp091-go
            - github.com/rs/zerolog
            - github.com/settmq/settmq/binding # for an index of a client's own filters
            - github.com/settmq/settmq/internal/amqp10
            - github.com/settmq/settmq/internal/argument
            - github.com/settmq/settmq/internal/auth
            - github.com/settmq/settmq/internal/connection
            - github.com/settmq/settmq/internal/field
            - github.com/settmq/settmq/internal/listener
            - github.com/settmq/settmq/internal/message
            - github.com/settmq/settmq/internal/mqtt
            - github.com/settmq/settmq/internal/packetid
            - github.com/settmq/settmq/internal/pattern
            - github.com/settmq/settmq/internal/reply
            - github.com/settmq/settmq/internal/selector
            - github.com/settmq/settmq/internal/session
            - github.com/settmq/settmq/internal/shovel
            - github.com/settmq/settmq/internal/topic
            - github.com/settmq/settmq/internal/wire
        http-api:
          files: ["!$test", "${config-path}/internal/management/**"]
          deny:
            - { pkg: github.com/settmq/settmq/internal/vhost, desc: the HTTP API stands on session }
            - { pkg: github.com/settmq/settmq/internal/queue, desc: the HTTP API stands on session }
            - { pkg: github.com/settmq/settmq/internal/outbox, desc: the HTTP API stands on session }
            - { pkg: github.com/settmq/settmq/internal/commit, desc: the HTTP API stands on session }
            - { pkg: github.com/settmq/settmq/internal/blocklog, desc: the HTTP API stands on session }
            - { pkg: github.com/settmq/settmq/exchange, desc: the HTTP API stands on session }
        above-node:
          files:
            - "!$test"
            - "${config-path}/{internal/node,amqp,internal/stomp,internal/mqtt,internal/amqp10,internal/connection,internal/management,internal/shovel,internal/relay,internal/session,internal/listener,internal/cluster,internal/importer,internal/carry,internal/vhost,exchange,internal/backlog,internal/outbox,internal/queue,internal/history,internal/argument,internal/stream,internal/quota,internal/blocklog,internal/auth,binding,persistence,internal/wire,internal/commit,internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/broker, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/tool, desc: imports run downwards }
        above-amqp:
          files:
            - "!$test"
            - "${config-path}/{amqp,internal/stomp,internal/mqtt,internal/amqp10,internal/connection,internal/management,internal/shovel,internal/relay,internal/session,internal/listener,internal/cluster,internal/importer,internal/carry,internal/vhost,exchange,internal/backlog,internal/outbox,internal/queue,internal/history,internal/argument,internal/stream,internal/quota,internal/blocklog,internal/auth,binding,persistence,internal/wire,internal/commit,internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/internal/node, desc: imports run downwards }
        above-session:
          files: ["!$test", "${config-path}/{internal/session,internal/listener,internal/cluster}/**"]
          deny:
            - { pkg: github.com/settmq/settmq/amqp, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/management, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/relay, desc: imports run downwards }
        above-vhost:
          files:
            - "!$test"
            - "${config-path}/{internal/importer,internal/carry,internal/vhost,exchange,internal/backlog,internal/outbox,internal/queue,internal/history,internal/argument,internal/stream,internal/quota,internal/blocklog,internal/auth,binding,persistence,internal/wire,internal/commit,internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/amqp, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/management, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/cluster, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/session, desc: imports run downwards }
        above-exchange:
          files:
            - "!$test"
            - "${config-path}/{exchange,internal/backlog,internal/outbox,internal/queue,internal/history,internal/argument,internal/stream,internal/quota,internal/blocklog,internal/auth,binding,persistence,internal/wire,internal/commit,internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/internal/vhost, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/importer, desc: imports run downwards }
        above-binding:
          files:
            - "!$test"
            - "${config-path}/{internal/history,internal/argument,internal/stream,internal/quota,internal/blocklog,binding,persistence,internal/wire,internal/commit,internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/exchange, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/queue, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/auth, desc: imports run downwards }
        above-message:
          files:
            - "!$test"
            - "${config-path}/{internal/message,internal/field}/**"
          deny:
            - { pkg: github.com/settmq/settmq/binding, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/persistence, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/wire, desc: imports run downwards }
            - { pkg: github.com/settmq/settmq/internal/commit, desc: imports run downwards }
        above-field:
          files:
            - "!$test"
            - "${config-path}/internal/field/**"
          deny:
            - { pkg: github.com/settmq/settmq/internal/message, desc: imports run downwards }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
