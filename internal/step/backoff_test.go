package step

import (
	"testing"
	"time"
)

func TestBackoffsAreSpreadOutOnlyWhenThereAreMany(t *testing.T) {
	var q BackoffQueue
	now := time.Now()
	last := time.Duration(0)
	for range 501 {
		last = q.reserve(now, time.Minute)
	}
	if last != 25*time.Second {
		t.Errorf("the last of a crowd waits %s", last)
	}
	if capped := q.reserve(now, 10*time.Second); capped != 10*time.Second {
		t.Errorf("past the limit one waits %s", capped)
	}
	if alone := q.reserve(now.Add(time.Minute), time.Minute); alone != 0 {
		t.Errorf("after the crowd one waits %s", alone)
	}
}
