package activities

import (
	"testing"
	"time"
)

func TestRestsSpreadOutOnlyInACrowd(t *testing.T) {
	var q restQueue
	now := time.Now()
	last := time.Duration(0)
	for range 501 {
		last = q.join(now, time.Minute)
	}
	if last != 25*time.Second {
		t.Errorf("the last of a crowd waits %s", last)
	}
	if capped := q.join(now, 10*time.Second); capped != 10*time.Second {
		t.Errorf("past the limit one waits %s", capped)
	}
	if alone := q.join(now.Add(time.Minute), time.Minute); alone != 0 {
		t.Errorf("after the crowd one waits %s", alone)
	}
}
