package batch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/saltmaster/batch"
)

type (
	group = batch.Group[int, time.Time]
	round = batch.Round[int, time.Time]
)

// slowWork takes a second, notes its keys, and gives each the time that it began.
func slowWork(rounds *[][]int) func(context.Context, *round) (map[int]time.Time, error) {
	return func(ctx context.Context, r *round) (map[int]time.Time, error) {
		keys := r.LiveKeys()
		began := map[int]time.Time{}
		*rounds = append(*rounds, keys)
		for _, key := range keys {
			began[key] = time.Now()
		}
		if slices.Contains(keys, -1) {
			return nil, errBadKey
		}
		select {
		case <-time.After(time.Second):
			return began, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

var (
	errBadKey     = errors.New("bad key")
	errSuperseded = errors.New("superseded")
)

type superseded struct{}

func (superseded) Check(context.Context) error { return errSuperseded }
func (superseded) Report(string)               {}

func TestCallersShareFreshRoundsAndFailAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rounds [][]int
		g := &group{Work: slowWork(&rounds), Limit: 4, Divisible: func(err error) bool { return errors.Is(err, errBadKey) }}
		var callers sync.WaitGroup
		for _, key := range []int{1, 1, 2, 2, 9, 3, 4, -1} {
			ctx := t.Context()
			want := map[int]error{9: errSuperseded, -1: errBadKey}[key]
			if key == 9 {
				ctx = attempt.With(ctx, superseded{})
			}
			callers.Go(func() {
				asked := time.Now()
				if began, err := g.Do(ctx, key); !errors.Is(err, want) || err == nil && began.Before(asked) {
					t.Errorf("%d: asked at %v, and got %v, %v", key, asked, began, err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
		if got, want := fmt.Sprint(rounds), "[[1] [1 2] [3 4 -1] [3] [4 -1] [4] [-1]]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestLeaving(t *testing.T) {
	for _, c := range []struct {
		name             string
		changes, company bool
		want             time.Duration
	}{
		{"a read is left at once", false, true, 200 * time.Millisecond},
		{"a shared change is seen to its end", true, true, 1100 * time.Millisecond},
		{"a change for nobody else is ended", true, false, 200 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := &group{Work: slowWork(new([][]int)), Changes: c.changes}
			var others sync.WaitGroup
			if c.company {
				others.Go(func() {
					if _, err := g.DoWithin(t.Context(), 2, time.Hour); err != nil {
						t.Errorf("%s: the other caller got %v", c.name, err)
					}
				})
			}
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			began := time.Now()
			if _, err := g.DoWithin(ctx, 1, 100*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != c.want {
				t.Errorf("%s: got %v after %v", c.name, err, time.Since(began))
			}
			others.Wait()
		})
	}
}
