package management

import (
	"bytes"
	"io"
	"math"
	"mime"
	"mime/multipart"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// referenceBytes is what an export holds for each thing in it.
const referenceBytes = 16

func (s *Server) exportDefinitions(r *request) error {
	n := session.SizeOf(r.vhosts()...)
	if err := r.reserve(int64(n.Queues+n.Exchanges+n.Bindings) * referenceBytes); err != nil {
		return err
	}
	if name := r.URL.Query().Get("download"); name != "" {
		r.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	if r.vhost != nil {
		return r.ok(definitions.ExportVHost(r.vhost, s.config.Version))
	}
	return r.ok(definitions.Export(s.admin, s.config.Version))
}

// readFile returns the body, or of a form its part named file. An import is checked
// first, and so is in memory whole: its values may take a quarter of the limit.
func (r *request) readFile() ([]byte, error) {
	maxValues := math.MaxInt32
	if limit := r.server.config.Resources().MemoryLimit; limit > 0 {
		maxValues = int(min(limit/4/definitions.ValueBytes, math.MaxInt32))
	}
	data, err := r.readBody(definitions.MaxBytes, maxValues)
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // any other type is taken for JSON
	if err != nil || mediaType != "multipart/form-data" {
		return data, err
	}
	form := multipart.NewReader(bytes.NewReader(data), parameters["boundary"])
	for {
		part, err := form.NextPart()
		if err != nil {
			return nil, badRequest("the form has no part named file: %v", err)
		}
		if part.FormName() != "file" {
			continue
		}
		if data, err = io.ReadAll(part); err != nil {
			return nil, bodyFault(err)
		}
		return data, nil
	}
}

func (s *Server) importDefinitions(r *request) error {
	data, err := r.readFile()
	if err != nil {
		return err
	}
	d, unsupported, err := definitions.Parse(data, r.PathValue("vhost"))
	if err != nil {
		return badRequest("%v", err)
	}
	d.Creator = r.creator()
	differing, err := r.admin.Import(d)
	if skipped := append(unsupported, differing...); err == nil && len(skipped) > 0 {
		return r.ok(object{"skipped": skipped})
	}
	return r.done(err)
}
