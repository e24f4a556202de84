package cluster

import (
	"errors"
	"fmt"
)

var (
	// ErrUnknownMember is wrapped by the error for a name that no member has.
	ErrUnknownMember = errors.New("the cluster has no member")
	// ErrRefused is matched by the error for a request that is wrong or unsafe.
	ErrRefused = errors.New("refused")

	errBusy = errors.New("another change of members is under way")
)

type refusalError string

func (e refusalError) Error() string        { return string(e) }
func (e refusalError) Is(target error) bool { return target == ErrRefused }

func refusal(format string, args ...any) error { return refusalError(fmt.Sprintf(format, args...)) }
func unknownMember(name string) error          { return fmt.Errorf("%w called %q", ErrUnknownMember, name) }

func removedMember(name string) error {
	return refusal("%s was removed from the cluster; empty its data directory and start it again", name)
}
