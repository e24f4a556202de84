package management

import (
	"net/http"
)

// backup covers all that was done before the request.
func (s *Server) backup(r *request) error {
	if err := s.admin.Sync(); err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/octet-stream")
	if r.Method == http.MethodHead {
		return nil
	}
	if err := s.admin.Backup(r.Context(), r.w); err != nil {
		s.config.Logger.Warn().Err(err).Str("user", r.user.Name).Msg("a backup was cut short")
		panic(http.ErrAbortHandler) // or the answer would end like a whole one
	}
	return nil
}
