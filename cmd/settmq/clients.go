package main

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/listener"
)

// clientFlags say who may connect, and on what terms.
func clientFlags(c *broker.Config) []cli.Flag {
	return []cli.Flag{
		textFlag(storage, "control-dir", "", &c.ControlDir, "make the socket for settmq ctl in `DIR`, or with off nowhere (default: the data directory)"),
		boolFlag(storage, "definitions-if-changed", &c.DefinitionsIfChanged, "import --definitions only if they have changed since the last start"),

		boolFlag(network, "tls-client-optional", &c.TLSClientOptional, "with --tls-client-ca, also let in clients that show no certificate"),
		&cli.IntFlag{
			Category: network, Name: "tls-client-chain", EnvVars: env("tls-client-chain"), DefaultText: "no limit", Destination: &c.TLSClientChain,
			Usage: "refuse a client's chain of more than `N` certificates, its own and the authority's included",
		},
		textFlag(network, "tls-login-from", "either", &c.TLSLoginFrom, "take a certificate's user from its `PART`: subject, common-name or either"),
		textFlag(network, "tls-min-version", "1.2", &c.TLSMinVersion, "refuse TLS below `VERSION`: 1.2 or 1.3"),
		textFlag(network, "https-cert", "", &c.HTTPSCert, "another certificate chain for HTTPS, a PEM `FILE`"),
		textFlag(network, "https-key", "", &c.HTTPSKey, "that certificate's key, a PEM `FILE`"),
		textFlag(network, "http-path-prefix", "", &c.HTTPPathPrefix, "serve the API and the console under `PATH`"),
		textFlag(network, "loopback-users", "", nil, "keep the users with these `NAMES`, separated by commas, to this machine"),
		textFlag(network, "auth-mechanisms", "", nil, "offer only these SASL `MECHANISMS`, separated by commas"),
		textFlag(network, "cluster-name", "", &c.ClusterName, "announce `NAME` as the cluster's, until one is set through the API"),
		&cli.DurationFlag{
			Category: network, Name: "heartbeat", EnvVars: env("heartbeat"), Value: time.Minute, Destination: &c.Heartbeat,
			Usage: "propose a heartbeat of `DURATION` to AMQP clients, or with 0 none",
		},
		&cli.DurationFlag{
			Category: network, Name: "handshake-timeout", EnvVars: env("handshake-timeout"), Value: 10 * time.Second, Destination: &c.HandshakeTimeout,
			Usage: "give a client `DURATION` to log in",
		},

		&cli.IntFlag{
			Category: limits, Name: "max-connections", EnvVars: env("max-connections"), DefaultText: "no limit", Destination: &c.MaxConnections,
			Usage: "refuse more than `N` connections",
		},
		&cli.IntFlag{
			Category: limits, Name: "channel-max", EnvVars: env("channel-max"), Value: 2047, Destination: &c.ChannelMax,
			Usage: "let an AMQP connection have `N` channels",
		},
		&cli.IntFlag{
			Category: limits, Name: "frame-max", EnvVars: env("frame-max"), Value: 128 << 10, Destination: &c.FrameMax,
			Usage: "let an AMQP frame have `BYTES`",
		},
	}
}

// completeClients fills in the settings that broker.Config has in another form than their flags.
func completeClients(ctx *cli.Context, c *broker.Config) error {
	if err := refuseEmpty(ctx, "default-tags", "default-configure", "default-write", "default-read"); err != nil {
		return err
	}
	switch {
	case c.Heartbeat < 0:
		return errors.New("the heartbeat cannot be negative; for none, give 0")
	case c.HandshakeTimeout == 0 || c.ChannelMax == 0 || c.FrameMax == 0: // which broker.Config takes for the default
		return errors.New("none of handshake-timeout, channel-max and frame-max can be 0")
	}
	c.Heartbeat = cmp.Or(c.Heartbeat, -1)
	c.LoopbackUsers = splitList(ctx.String("loopback-users"))
	c.AuthMechanisms = splitList(strings.ToUpper(ctx.String("auth-mechanisms")))
	c.DefaultTags = []string{}
	if tags := ctx.String("default-tags"); tags != "none" {
		c.DefaultTags = append(c.DefaultTags, splitList(tags)...)
	}
	if strings.EqualFold(c.ControlDir, listener.Off) {
		c.ControlDir = ""
	} else if !c.InMemory {
		c.ControlDir = cmp.Or(c.ControlDir, c.DataDir)
	}
	return nil
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
