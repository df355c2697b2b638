package display

import (
	"fmt"
	"strings"
	"time"
)

// headline says how far the fleet is, and how long it has to go.
func (f *fleet) headline(now time.Time) string {
	text := fmt.Sprintf("%d of %d ended in %s", f.ended, len(f.runs), seconds(now.Sub(f.began)))
	if left, known := f.estimator.left(f.active, f.queued(), now); known {
		text += ", about " + roughly(left) + " left"
	}
	return text
}

// summary is the headline with the main counts.
func (f *fleet) summary(now time.Time) string {
	var counts []string
	add := func(n int, what string) {
		if n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, what))
		}
	}
	add(f.failed, "failed")
	add(f.held, "held back")
	add(len(f.active), "at work")
	add(f.queued(), "queued")
	if len(counts) == 0 {
		return f.headline(now)
	}
	return f.headline(now) + "; " + strings.Join(counts, ", ")
}

// seconds formats a duration that is still growing, in whole seconds.
func seconds(d time.Duration) string { return max(d, 0).Truncate(time.Second).String() }

// roughly rounds an estimate, so that it claims no more than is known.
func roughly(d time.Duration) string {
	const step = 5 * time.Second
	switch minutes := int(d.Round(time.Minute).Minutes()); {
	case d < 90*time.Second:
		return fmt.Sprintf("%.0fs", max(d.Round(step), step).Seconds())
	case minutes < 60:
		return fmt.Sprintf("%dm", minutes)
	default:
		return fmt.Sprintf("%dh%02dm", minutes/60, minutes%60)
	}
}
