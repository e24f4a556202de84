package rabbitconf

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// conversion turns the value of a key into that of a flag.
type conversion func(value string) (string, error)

func text(value string) (string, error) {
	if value == "" {
		return "", errors.New("its value is empty")
	}
	if strings.HasPrefix(value, "encrypted:") {
		return "", errors.New("an encrypted value cannot be read; give it in clear, or from a file as in $(</run/secrets/name)")
	}
	return value, nil
}

func oneOf(values map[string]string) conversion {
	return func(value string) (string, error) {
		if ours, known := values[strings.ToLower(value)]; known {
			return ours, nil
		}
		return "", fmt.Errorf("its value must be one of %s, not %.40q", strings.Join(slices.Sorted(maps.Keys(values)), ", "), value)
	}
}

var boolean = oneOf(map[string]string{"true": "true", "false": "false"})

// flag returns the value of an entry that is true or false.
func (t *translation) flag(e entry, otherwise bool) bool {
	if !e.found() {
		return otherwise
	}
	if _, err := boolean(e.value); err != nil {
		t.refuse(e, err.Error())
	}
	return e.is("true")
}

func whole(value string) (uint64, error) {
	n, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("its value must be a whole number with no unit, quotes or separators, not %.40q", value)
	}
	return n, nil
}

func count(value string) (string, error) {
	n, err := whole(value)
	return strconv.FormatUint(n, 10), err
}

// countUpTo is count for a key whose 0 or "infinity" is no limit, which is most to us.
func countUpTo(most uint64) conversion {
	return func(value string) (string, error) {
		if value == "0" || strings.EqualFold(value, "infinity") {
			return strconv.FormatUint(most, 10), nil
		}
		return count(value)
	}
}

// duration is for a number of units. One too long to hold is as good as never, and is cut to a century.
func duration(unit time.Duration) conversion {
	const century = 100 * 365 * 24 * time.Hour
	return func(value string) (string, error) {
		if strings.EqualFold(value, "infinity") {
			return century.String(), nil
		}
		n, err := whole(value)
		return (time.Duration(min(n, uint64(century/unit))) * unit).String(), err
	}
}

var sizeForm = regexp.MustCompile(`^(?i)\d+(\.\d+ ?[kmgtp]i?b?| ?([kmgtp]i?b?)?)$`)

// size reads units as RabbitMQ does: MB and M are powers of 1000, and MiB and Mi of 1024.
func size(value string) (int64, error) {
	n, err := humanize.ParseBytes(value)
	if !sizeForm.MatchString(value) || err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("its value must be a size such as 2GB or 512MiB, not %.40q", value)
	}
	return int64(n), nil
}

// share returns a multiple of total.
func share(value string, total int64) (int64, error) {
	const most = 1000
	f, err := strconv.ParseFloat(value, 64)
	if err != nil || !(f >= 0 && f <= most) {
		return 0, fmt.Errorf("its value must be a number such as 0.6, not %.40q", value)
	}
	if total == 0 {
		return 0, errors.New("the size of the memory is not known here; use the key that ends in absolute")
	}
	return int64(min(f*float64(total), 1<<62)), nil
}
