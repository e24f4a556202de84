package management

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/settmq/settmq/internal/definitions"
)

const (
	// maxBodyBytes bounds every body but those of a publish and an import.
	maxBodyBytes = 1 << 20
	// bodyCopies is how many times over the text of a body may be in memory.
	bodyCopies = 3
)

func bodyCost(length int64, values int) int64 {
	return bodyCopies*length + int64(values)*definitions.ValueBytes
}

func tooLarge(format string, args ...any) *failure {
	return &failure{http.StatusRequestEntityTooLarge, "payload_too_large", fmt.Sprintf(format, args...)}
}

func bodyFault(err error) error {
	if exceeded, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge("the body is larger than the limit of %d bytes", exceeded.Limit)
	}
	return badRequest("cannot read the body: %v", err)
}

// readBody returns a body of at most limit bytes and maxValues values. Unless it
// is small, the request first waits for room for the most that it could cost.
func (r *request) readBody(limit int64, maxValues int) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, bodyFault(&http.MaxBytesError{Limit: limit})
	}
	body := http.MaxBytesReader(r.w, r.Body, limit)
	start, err := io.ReadAll(io.LimitReader(body, smallBodyBytes+1))
	if err != nil {
		return nil, bodyFault(err)
	}
	if len(start) <= smallBodyBytes {
		return start, nil
	}

	longest := r.ContentLength
	if longest < 0 {
		longest = limit
	}
	r.bodyShare = r.newShare(r.server.bodies, bodyCost(longest, min(int(longest/2), maxValues)))
	if err := r.server.bodies.take(r.Context(), r.bodyShare); err != nil {
		return nil, err
	}
	whole := bytes.NewBuffer(append(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead), start...))
	if _, err := whole.ReadFrom(body); err != nil {
		return nil, bodyFault(err)
	}
	values := definitions.CountValues(whole.Bytes())
	if values > maxValues {
		return nil, tooLarge("the body has about %d values, and the limit is %d; send it in parts", values, maxValues)
	}
	r.bodyShare.shrink(bodyCost(int64(whole.Len()), values))
	return whole.Bytes(), nil
}

// read hands use the body, a JSON object, and returns any fault that it meets.
func (r *request) read(use func(*definitions.Object)) error { return r.readUpTo(maxBodyBytes, use) }

func (r *request) readUpTo(limit int64, use func(*definitions.Object)) error {
	data, err := r.readBody(limit, definitions.MaxValues)
	if err != nil {
		return err
	}
	o := &definitions.Object{}
	if len(bytes.TrimSpace(data)) > 0 {
		if o, err = definitions.Decode(data); err != nil {
			return badRequest("%v", err)
		}
	}
	use(o)
	if o.Err() != nil {
		return badRequest("%v", o.Err())
	}
	for _, note := range o.Notes() {
		r.server.config.Logger.Warn().Str("path", r.URL.Path).Str("reason", note).Msg("a request was not taken as it was written")
	}
	return nil
}
