package reply

import (
	"errors"
	"fmt"
	"testing"
)

func TestFromFindsTheRefusalOrBlamesTheBroker(t *testing.T) {
	wrapped := fmt.Errorf("declaring: %w", NotFound.Errorf("no %s", Queue("/", "100%")))
	if e := From(wrapped); e.Error() != "NOT_FOUND - no queue '100%' in vhost '/'" || e.Code.ClosesConnection() {
		t.Errorf("got %v", e)
	}
	if e := From(errors.New("disk")); e.Error() != "INTERNAL_ERROR - disk" || !e.Code.ClosesConnection() {
		t.Errorf("got %v", e)
	}
}
