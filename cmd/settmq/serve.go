package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/persistence"
)

// The categories of the settings.
const storage, network, first, limits, clustering = "Storage:", "Network:", "First start:", "Limits:", "Cluster:"

func serveCommand() *cli.Command { return settingsCommand("serve", "run the broker", serve) }

// settingsCommand returns a command that takes the broker's settings.
func settingsCommand(name, usage string, run func(*cli.Context, *settings) error) *cli.Command {
	var c broker.Config
	var logs logOptions
	flags := slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: configFlag, EnvVars: env(configFlag), TakesFile: true, Usage: "read settings from `FILE`: TOML whose keys are named as these flags, or a rabbitmq.conf"},
		textFlag("", rabbitDirFlag, "", nil, "read rabbitmq.conf, conf.d and enabled_plugins from `DIR`, as RabbitMQ does from /etc/rabbitmq"),

		textFlag(storage, "data-dir", "settmq-data", &c.DataDir, "keep durable state in `DIR`"),
		textFlag(storage, "definitions", "", &c.Definitions, "import the users, queues and so on in `PATH`, a RabbitMQ export or a directory of them, at every start"),
		boolFlag(storage, "in-memory", &c.InMemory, "keep all state in memory, and lose it at exit"),

		textFlag(network, "amqp-addr", "127.0.0.1:5672", &c.AMQPAddr, "listen for plain AMQP on `HOST:PORT`, or with off nowhere"),
		textFlag(network, "amqps-addr", "", &c.AMQPSAddr, "listen for AMQP over TLS on `HOST:PORT`"),
		textFlag(network, "http-addr", "127.0.0.1:15672", &c.HTTPAddr, "serve the API, the console and metrics on `HOST:PORT`, or with off nowhere"),
		textFlag(network, "https-addr", "", &c.HTTPSAddr, "serve the same over TLS on `HOST:PORT`"),
		boolFlag(network, "pprof", &c.Pprof, "serve Go's profiles to administrators under /debug/pprof/"),
		textFlag(network, "tls-cert", "", &c.TLSCert, "the certificate chain, a PEM `FILE`; SIGHUP reloads it"),
		textFlag(network, "tls-key", "", &c.TLSKey, "the certificate's key, a PEM `FILE`"),
		textFlag(network, "tls-client-ca", "", &c.TLSClientCA, "require AMQPS clients to show a certificate from an authority in this PEM `FILE`"),
		boolFlag(network, "remote-guest", &c.RemoteGuest, "let the user guest log in from other machines"),
		textFlag(network, "product-name", "RabbitMQ", &c.ProductName, "announce `NAME` as the product; Celery needs the default"),

		textFlag(first, "default-vhost", "/", &c.DefaultVHost, "create the vhost `NAME`", "RABBITMQ_DEFAULT_VHOST"),

		textFlag(clustering, "node-id", "", &c.NodeID, "be the cluster member `ID`"),
		&cli.GenericFlag{
			Category: clustering, Name: "peers", EnvVars: env("peers"), Value: (*peerList)(&c.Peers),
			Usage: "reach the members, this one among them, at `ID=HOST:PORT,...`",
		},
		textFlag(clustering, "cluster-addr", "", &c.ClusterAddr, "listen for the other members on `HOST:PORT` (default: this node's address in --peers)"),
		textFlag(clustering, "cluster-secret-file", "", &c.ClusterSecretFile, "know the other members by the secret in `FILE`"),
		&cli.DurationFlag{
			Category: clustering, Name: "cluster-election-timeout", EnvVars: env("cluster-election-timeout"), Value: cluster.DefaultElectionTimeout,
			Destination: &c.ClusterElectionTimeout, Usage: "replace a leader that is silent for `DURATION`",
		},
		&cli.DurationFlag{
			Category: clustering, Name: "cluster-scrub-interval", EnvVars: env("cluster-scrub-interval"), Value: cluster.DefaultScrubInterval,
			Destination: &c.ClusterScrubInterval, Usage: "rest for `DURATION` between two readings of the whole store, which look for damage",
		},

		sizeFlag(limits, "max-message-size", "16MiB", &c.MaxMessageSize, "refuse bodies over `SIZE`, at most 512MiB"),
		sizeFlag(limits, "memory-limit", "60% of the machine or container", &c.MemoryLimit, "page out messages, then block publishers, to stay under `SIZE`"),
		sizeFlag(limits, "disk-free-limit", "256MiB", &c.DiskFreeLimit, "block publishers when less than `SIZE` is free"),
		&cli.DurationFlag{
			Category: limits, Name: "consumer-timeout", EnvVars: env("consumer-timeout"), Value: 30 * time.Minute, Destination: &c.ConsumerTimeout,
			Usage: "close a channel that leaves a delivery unacknowledged for `DURATION`",
		},
	}, firstUserFlags(first, &c), clientFlags(&c), oauthFlags(&c), mqttFlags(&c), monitoringFlags(&c), logs.flags(),
		listenerFlags("STOMP:", "STOMP", &c.STOMPAddr, &c.STOMPSAddr, &c.WebSTOMPAddr, &c.WebSTOMPSAddr))

	return &cli.Command{
		Name:            name,
		Usage:           usage,
		Flags:           flags,
		HideHelpCommand: true, SkipFlagParsing: true,
		Action: withArguments(func(ctx *cli.Context, _ []string) (err error) {
			if err := applyConfigFile(ctx); err != nil {
				return err
			}
			rabbit, err := applyRabbitConf(ctx)
			if err != nil {
				return errors.New(printable(err.Error()))
			}
			if err := refuseEmpty(ctx, "data-dir", "product-name", "default-vhost", "default-user", "default-user-file", "default-pass", "default-pass-file"); err != nil {
				return err
			}
			if err := applyFirstUserFiles(ctx); err != nil {
				return err
			}
			if c.ConsumerTimeout == 0 { // which broker.Config takes for the default
				return errors.New("the consumer timeout cannot be 0; to all but turn it off, give a long one such as 8760h")
			}
			if err := cmp.Or(completeClients(ctx, &c), completeOAuth(ctx, &c)); err != nil {
				return err
			}
			c.AMQPAddr = cmp.Or(c.AMQPAddr, listener.Off)
			if c.Logger, err = logs.logger(os.Stderr); err != nil {
				return err
			}
			return run(ctx, &settings{c, rabbit})
		}),
	}
}

// refuseEmpty is for the settings that broker.Config would fill with a default.
// An empty one is most often a shell's unset variable, and must not become, say,
// the password that everybody knows.
func refuseEmpty(ctx *cli.Context, flags ...string) error {
	for _, flag := range flags {
		if ctx.IsSet(flag) && ctx.String(flag) == "" {
			return fmt.Errorf("the setting %s is empty; give it a value, or leave it out for the default", flag)
		}
	}
	return nil
}

func serve(ctx *cli.Context, given *settings) error {
	if err := given.refusal(); err != nil {
		return err
	}
	c := given.Config
	given.logNotes(c.Logger)

	// Asked for first, so that a signal during the start is a clean stop too.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)

	tuneCollector(c.MemoryLimit)
	b, err := broker.Start(c)
	if err != nil {
		return err
	}
	ready := "settmq is ready at"
	if c.NodeID != "" {
		ready = "settmq is listening at" // it is ready when the cluster has a leader
	}
	for _, u := range []string{b.URL(), b.TLSURL()} {
		if u != "" {
			_, _ = fmt.Fprintln(ctx.App.Writer, ready, withoutSecret(u)) // the broker runs whether or not it is seen
		}
	}
	for _, u := range []string{b.HTTPURL(), b.HTTPSURL()} {
		if u != "" {
			_, _ = fmt.Fprintln(ctx.App.Writer, "the console and the API are at", u)
		}
	}
	addrs := b.Addrs()
	for _, name := range slices.Sorted(maps.Keys(addrs)) {
		if !strings.HasPrefix(name, "amqp") && !strings.HasPrefix(name, "http") {
			_, _ = fmt.Fprintln(ctx.App.Writer, name, "is at", addrs[name])
		}
	}
	if given.rabbit != nil {
		_, _ = fmt.Fprintln(ctx.App.Writer, "Server startup complete") // which Testcontainers and many scripts wait for
	}
	for {
		select {
		case <-b.Done():
			// The next start sets a member's damaged files aside, and it gets its data from the others.
			if err := b.Err(); !errors.Is(err, persistence.ErrDamaged) || !cluster.Replaceable(c.Peers) {
				return err
			}
			if b, err = broker.Start(c); err != nil {
				return err
			}
		case s := <-signals:
			if s != syscall.SIGHUP {
				c.Logger.Info().Stringer("signal", s).Msg("stopping")
				return b.Close()
			}
			if err := b.ReloadTLS(); err != nil {
				c.Logger.Error().Err(err).Msg("keeping the old certificates")
			} else if c.TLSCert != "" {
				c.Logger.Info().Msg("certificates reloaded")
			}
		}
	}
}

// withoutSecret leaves out the password, unless it is the one everybody knows.
func withoutSecret(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	if password, _ := u.User.Password(); u.User != nil && password != "guest" {
		u.User = url.User(u.User.Username())
	}
	return u.String()
}
