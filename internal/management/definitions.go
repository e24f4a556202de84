package management

import (
	"io"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
)

func (s *Server) exportDefinitions(r *request) error {
	if r.vhost != nil {
		return r.ok(definitions.ExportVHost(r.vhost, s.config.Version))
	}
	return r.ok(definitions.Export(s.registry, s.config.Version))
}

// readFile returns the body, or of a form its part named file.
func (r *request) readFile() ([]byte, error) {
	if err := r.limitBody(definitions.MaxBytes); err != nil {
		return nil, err
	}
	var file io.Reader = r.Body
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		form, err := r.MultipartReader()
		if err != nil {
			return nil, bodyFault(err)
		}
		for name := ""; name != "file"; {
			part, err := form.NextPart()
			if err != nil {
				return nil, badRequest("the form has no part named file: %v", err)
			}
			name, file = part.FormName(), part
		}
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, bodyFault(err)
	}
	return data, nil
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
	d.Creator = r.user.Name
	differing, err := s.registry.Import(d)
	if skipped := append(unsupported, differing...); err == nil && len(skipped) > 0 {
		return r.ok(object{"skipped": skipped})
	}
	return r.done(err)
}
