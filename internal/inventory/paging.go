package inventory

import (
	"cmp"
	"encoding/json"
	"slices"
	"sort"
	"sync"
	"time"

	"example.com/muster/machine"
)

const (
	// pageBytes is half of Temporal's limit for one payload.
	pageBytes = 1 << 20
	// listingTTL is how long a listing is kept for its next page to be asked for.
	listingTTL = 2 * time.Minute
)

// pager cuts listings into pages. It keeps each one, so that the providers are
// asked once rather than for every page. A cursor is a row's key, so a worker that
// does not have the listing makes it anew and goes on from the same place.
type pager[Row any] struct {
	// kept maps a cursor's Listing to a *machine.Page[Row] with all rows, in order.
	kept sync.Map
}

// page returns the rows after the cursor. No two rows may have the same key.
func (p *pager[Row]) page(cursor machine.Cursor, key func(Row) string, list func() (machine.Page[Row], error)) (machine.Page[Row], error) {
	kept, _ := p.kept.Load(cursor.Listing)
	whole, ok := kept.(*machine.Page[Row])
	if !ok || cursor.After == "" {
		fresh, err := list()
		if err != nil {
			return fresh, err
		}
		slices.SortFunc(fresh.Rows, func(a, b Row) int { return cmp.Compare(key(a), key(b)) })
		whole = &fresh
	}
	page := *whole
	first := sort.Search(len(page.Rows), func(i int) bool { return key(page.Rows[i]) > cursor.After })
	page.Rows = page.Rows[first:]
	size := 0
	for i, row := range page.Rows {
		text, err := json.Marshal(row)
		if err != nil {
			return page, err
		}
		size += len(text) + 1
		if size > pageBytes && i > 0 {
			page.Next = key(page.Rows[i-1])
			page.Rows = page.Rows[:i]
			break
		}
	}
	if page.Next == "" {
		p.kept.Delete(cursor.Listing)
	} else if _, known := p.kept.Swap(cursor.Listing, whole); !known {
		time.AfterFunc(listingTTL, func() { p.kept.Delete(cursor.Listing) })
	}
	return page, nil
}
