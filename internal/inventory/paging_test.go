package inventory

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/muster/machine"
)

func TestTwentyThousandVMsComeInPagesThatFitAPayload(t *testing.T) {
	const vms, payloadLimit = 20_000, 2 << 20
	for _, workers := range []int{1, 3} {
		pagers := make([]pager[machine.QueriedNode], workers)
		listings := 0
		list := func() (all machine.Page[machine.QueriedNode], err error) {
			listings++
			for i := vms; i > 0; i-- {
				node := machine.Node{VM: machine.VM{ID: fmt.Sprintf("vm-%05d", i)}, Details: map[string]any{"notes": strings.Repeat("<", 60)}}
				all.Rows = append(all.Rows, machine.QueriedNode{Node: node})
			}
			return all, nil
		}
		var ids []string
		for cursor, n := (machine.Cursor{Listing: "one"}), 0; n == 0 || cursor.After != ""; n++ {
			page, err := pagers[n%workers].page(cursor, func(node machine.QueriedNode) string { return node.ID }, list)
			if err != nil {
				t.Fatal(err)
			}
			if text, _ := json.Marshal(page); len(text) > payloadLimit {
				t.Fatalf("page %d has %d bytes", n, len(text))
			}
			for _, node := range page.Rows {
				ids = append(ids, node.ID)
			}
			cursor.After = page.Next
		}
		if len(ids) != vms || !slices.IsSorted(ids) || len(slices.Compact(ids)) != vms {
			t.Errorf("%d workers gave %d rows, want each of %d once and in order", workers, len(ids), vms)
		}
		if listings != workers {
			t.Errorf("%d workers asked the providers %d times, want once each", workers, listings)
		}
	}
}
