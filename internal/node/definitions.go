package node

import (
	"bytes"
	"slices"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/vhost"
)

// readDefinitions returns what is in the definitions file or directory, or nil if none is set.
func (c *Config) readDefinitions() (*importer.Definitions, error) {
	if c.Definitions == "" {
		return nil, nil
	}
	// The digest comes first, so that a file which changes meanwhile is imported again.
	var digest []importer.Entry[vhost.Parameter]
	if c.DefinitionsIfChanged {
		p, err := definitions.Digest(c.Definitions)
		if err != nil {
			return nil, err
		}
		digest = append(digest, importer.Entry[vhost.Parameter]{Value: p})
	}
	d, skipped, err := definitions.Load(c.Definitions)
	if err != nil {
		return nil, err
	}
	for _, s := range skipped {
		c.Logger.Warn().Str("entry", s.Entry).Str("reason", s.Reason).Msg("a definition was left out")
	}
	d.Parameters = append(d.Parameters, digest...)
	return d, nil
}

// importAtStart returns the vhost.Config.Import for d, which may be nil. A digest among the
// definitions is stored in the same commit as the rest, so it shows that they were imported.
func (c *Config) importAtStart(d *importer.Definitions) func(*vhost.Registry, *vhost.Seed) error {
	if d == nil {
		return nil
	}
	return func(r *vhost.Registry, seed *vhost.Seed) error {
		stored := r.Parameters()[definitions.DigestParameter]
		if slices.ContainsFunc(d.Parameters, func(e importer.Entry[vhost.Parameter]) bool {
			return e.Value.Name == definitions.DigestParameter && bytes.Equal(e.Value.Value, stored)
		}) {
			c.Logger.Info().Msg("the definitions are not imported, since they have not changed")
			return nil
		}
		return importer.AtStart(*d, c.Logger)(r, seed)
	}
}
