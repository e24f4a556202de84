package session

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
)

// causes is the errors that are still recognised after they have crossed the network. Their
// places number them there, so new ones go at the end.
var causes = []error{
	ErrNoRoom, ErrNoMemory, commit.ErrBusy, ErrRemoteGuest, ErrLoopbackUser, ErrForeignPage, ErrTokenExpired, auth.ErrTokensOnly,
}

// faultOf returns nil for nil.
func faultOf(err error) *carry.Fault {
	if err == nil {
		return nil
	}
	f := &carry.Fault{Text: err.Error(), Cause: uint8(1 + slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) }))}
	if refusal, ok := errors.AsType[*reply.Error](err); ok {
		f.Code, f.Text = refusal.Code, refusal.Detail
	}
	return f
}

// errorOf undoes faultOf.
func errorOf(f *carry.Fault) error {
	if f == nil {
		return nil
	}
	err := errors.New(f.Text)
	if f.Code != 0 {
		err = &reply.Error{Code: f.Code, Detail: f.Text}
	}
	if f.Cause == 0 || int(f.Cause) > len(causes) {
		return err
	}
	return causedError{err, causes[f.Cause-1]}
}

type causedError struct {
	error
	cause error
}

func (e causedError) Unwrap() []error { return []error{e.error, e.cause} }
