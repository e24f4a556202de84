package migrate

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAnAgeIsNeverMoreThanTheTimeInTheQueue(t *testing.T) {
	const unknown = -1
	now := time.Unix(1_800_000_000, 0)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	stamp := func(minutes int) int64 { return ago(minutes).UnixMilli() }
	died := func(minutes int, count int64) []any {
		return []any{amqp.Table{"time": ago(minutes), "count": count}}
	}
	overwriting := stamping{since: ago(60)}
	for name, c := range map[string]struct {
		source  stamping
		headers amqp.Table
		minutes int
	}{
		"a stamp":                        {overwriting, amqp.Table{stampHeader: stamp(10)}, 10},
		"a stamp that may be a copy":     {stamping{}, amqp.Table{stampHeader: stamp(10)}, unknown},
		"a stamp from before the start":  {overwriting, amqp.Table{stampHeader: stamp(61)}, unknown},
		"a stamp by a slow clock":        {stamping{ago(60), -7 * time.Minute}, amqp.Table{stampHeader: stamp(10)}, 3},
		"a stamp in the future":          {overwriting, amqp.Table{stampHeader: stamp(-1)}, unknown},
		"no stamp":                       {overwriting, nil, unknown},
		"a death that may be a copy":     {stamping{}, amqp.Table{"x-death": died(4, 1)}, unknown},
		"a death after the stamp":        {overwriting, amqp.Table{stampHeader: stamp(10), "x-death": died(4, 1)}, 4},
		"a dead letter that was resent":  {overwriting, amqp.Table{stampHeader: stamp(2), "x-death": died(4, 1)}, 2},
		"a second death":                 {overwriting, amqp.Table{stampHeader: stamp(10), "x-death": died(4, 2)}, unknown},
		"a message that has been parked": {overwriting, amqp.Table{stampHeader: stamp(10), "x-delay": int32(-300_000)}, unknown},
	} {
		a := ages{stamping: func() stamping { return c.source }}
		age, known := a.of(&amqp.Delivery{Timestamp: ago(30), Headers: c.headers}, now)
		if known != (c.minutes != unknown) || known && age != time.Duration(c.minutes)*time.Minute-time.Second {
			t.Errorf("%s: got %v, %t; want a second less than %d minutes", name, age, known, c.minutes)
		}
	}
}
