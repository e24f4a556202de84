package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/backup"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/restore"
)

func backupCommand() *cli.Command {
	return apiCommand("backup FILE", "save a consistent copy of a running broker, messages included", []cli.Flag{
		switchFlag("force", "replace FILE if it exists, once the new backup is whole"),
	}, func(c *call) error {
		path := c.args[0]
		switch info, err := os.Lstat(path); {
		case path == "-":
			return errors.New("a backup goes to a file, so that it can be verified before it counts")
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a regular file", path)
		case !c.Bool("force"):
			return fmt.Errorf("%s exists; --force replaces it", path)
		}
		stream, err := c.api.Open(c.ctx, http.MethodGet, "backup", nil)
		if err != nil {
			return err
		}
		defer func() { _ = stream.Close() }()
		summary, err := backup.Save(c.ctx, &progressReader{from: stream, progress: c.progress(), verb: "saved"}, path)
		if err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
		return c.show(summary, func(p *printer) {
			p.linef("Saved and verified %s in %s.", humanize.IBytes(uint64(summary.Bytes)), path)
		})
	})
}

func restoreCommand() *cli.Command {
	return localCommand("restore FILE", "load a backup into an empty data directory", []cli.Flag{
		textFlag("", "data-dir", node.DefaultDataDir, nil, "restore into `DIR`"),
		switchFlag("verify-only", "check that the backup is whole, and restore nothing"),
	}, func(c *call) error {
		f, err := c.open(c.args[0])
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		from := &progressReader{from: f, progress: c.progress(), verb: "read"}
		if c.Bool("verify-only") {
			summary, err := backup.Verify(c.ctx, from)
			if err != nil {
				return err
			}
			return c.show(summary, func(p *printer) { p.linef("The backup is whole: %s.", humanize.IBytes(uint64(summary.Bytes))) })
		}
		summary, err := restore.Run(c.ctx, from, c.String("data-dir"))
		if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		return c.show(summary, func(p *printer) {
			p.linef("Restored %s into %s.", humanize.IBytes(uint64(summary.Bytes)), c.String("data-dir"))
		})
	})
}
