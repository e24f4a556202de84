package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/rabbitconf"
)

const rabbitDirFlag = "rabbitmq-dir"

// settings is what a settingsCommand has read.
type settings struct {
	broker.Config
	// rabbit is nil if there is no configuration of RabbitMQ's.
	rabbit *rabbitconf.Result
}

// isRabbitConf reports whether --config names a rabbitmq.conf. A TOML file may end in .conf too,
// and is then known by its keys.
func isRabbitConf(ctx *cli.Context) bool {
	path := ctx.String(configFlag)
	name, extension := strings.ToLower(filepath.Base(path)), strings.ToLower(filepath.Ext(path))
	switch {
	case extension == ".toml" || strings.Contains(name, "settmq"):
		return false
	case strings.Contains(name, "rabbit"):
		return true
	case extension != ".conf":
		return false
	}
	keys, err := readSettings(path)
	for key := range keys {
		if settingFlag(ctx, key) == nil || key == "heartbeat" && !isText(keys[key]) {
			return true
		}
	}
	return err != nil
}

// isText tells our heartbeat, which has a unit, from RabbitMQ's. It is the only key that both have.
func isText(value any) bool {
	_, is := value.(string)
	return is
}

// applyRabbitConf sets the flags that nothing of ours has. A value that a flag does not take joins the refusals.
func applyRabbitConf(ctx *cli.Context) (*rabbitconf.Result, error) {
	sources := rabbitconf.Sources{
		Dir: ctx.String(rabbitDirFlag), Getenv: os.Getenv, IsSet: ctx.IsSet, DefaultVHost: ctx.String("default-vhost"), Memory: node.TotalMemory(),
	}
	if isRabbitConf(ctx) {
		sources.File = ctx.String(configFlag)
	}
	result, err := rabbitconf.Load(sources)
	if result == nil {
		return nil, err
	}
	for _, s := range result.Settings {
		if err := setValue(ctx, findFlag(ctx, s.Flag), s.Value); err != nil {
			result.Refusals = append(result.Refusals, rabbitconf.Finding{Subject: s.From, Reason: err.Error()})
		}
	}
	return result, nil
}

// refusal returns why RabbitMQ's configuration or data keeps the broker from starting, or nil.
func (s *settings) refusal() error {
	var reasons []string
	if s.rabbit != nil {
		for _, f := range s.rabbit.Refusals {
			reasons = append(reasons, f.String())
		}
	}
	if !s.InMemory {
		if err := rabbitconf.CheckData(s.DataDir); err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(printable(strings.Join(reasons, "; and ")))
}

func (s *settings) logNotes(logger zerolog.Logger) {
	if s.rabbit == nil {
		return
	}
	if len(s.rabbit.Files) > 0 {
		logger.Info().Strs("files", s.rabbit.Files).Msg("read RabbitMQ's configuration")
	}
	for _, f := range s.rabbit.Notes {
		logger.Warn().Str("key", f.Subject).Str("in", f.Origin).Msg(printable(f.Reason))
	}
}

func configCommand() *cli.Command {
	return commandGroup("config", "look at a configuration without starting a broker",
		settingsCommand("check", "say what serve would make of its settings, a rabbitmq.conf among them", checkConfig))
}

func checkConfig(ctx *cli.Context, s *settings) error {
	line := func(format string, values ...any) {
		_, _ = fmt.Fprintln(ctx.App.Writer, printable(fmt.Sprintf(format, values...))) // the exit status tells the outcome
	}
	if r := s.rabbit; r != nil {
		for _, file := range r.Files {
			line("read     %s", file)
		}
		for _, setting := range r.Settings {
			if strings.HasSuffix(setting.Flag, "-pass") || strings.Contains(setting.Flag+setting.Value, "client-secret") {
				setting.Value = "(not shown)"
			}
			line("set      %s = %s, from %s", setting.Flag, setting.Value, setting.From)
		}
		for _, f := range r.Notes {
			line("note     %s", f)
		}
		for _, f := range r.Refusals {
			line("refused  %s", f)
		}
	}
	if err := s.refusal(); err != nil {
		return err
	}
	if err := s.Check(); err != nil {
		return err
	}
	line("The configuration is sound.")
	return nil
}
