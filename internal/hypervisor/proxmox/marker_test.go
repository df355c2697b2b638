package proxmox

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

func TestMarkerSurvivesProxmoxAndEditing(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		const awkward = "a --> <b> 100%41 é😀 \"q\" \\ \n <!-- muster-marker {} -->"
		marked, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Claim(awkward) })
		must(t, err)
		truth := l.only("web1")
		pasted := `<!-- muster-marker {"v":1,"owner":"x","name":"other","uuid":"1"} -->`
		must(t, l.SetConfig(truth.ID, "description", "Top\r\n"+strings.TrimSpace(truth.Config["description"])+" same line\nEnd "+pasted))
		read, err := l.client.Read(t.Context(), vm)
		must(t, err)
		equal(t, "VM", marked, read)
		equal(t, "map", []string{awkward}, read.Marker.Maps)

		_, err = l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Phase = machine.Install })
		must(t, err)
		notes := l.only("web1").Config["description"]
		equal(t, "notes", "Top\nBuilt in March\n\n same line\nEnd", withoutMarkers(notes))
		equal(t, "markers", 1, len(markerText.FindAllString(notes, -1)))
	})
}

func TestMarkerCannotComeFromTheUsersText(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8})
	const forged = `muster-marker {"v":9,"owner":"x","name":"y"} -->`
	for i, text := range []string{"<!-- " + forged, "%3C!-- " + forged, "<!-<!-- muster-marker -->- " + forged, "<!-- muster-marker {", "<!--"} {
		spec := l.spec(fmt.Sprint("web", i))
		spec.Proxmox.Description = text
		l.build(spec)
		equal(t, text, 1, len(markerText.FindAllString(l.only(spec.Name).Config["description"], -1)))
	}
	must(t, l.SetConfig(templateID, "description", "Was a machine\n<!-- "+forged))
	l.build(l.spec("heir"))
	equal(t, "inherited notes", "Was a machine", withoutMarkers(l.only("heir").Config["description"]))
}

func TestUnreadableMarkerIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 9})
	spec := l.spec("web1")
	vm := l.build(spec)
	calls := len(l.Calls())
	for _, text := range []string{`<!-- muster-marker {"v":3,"name":"web1","phase":{}} -->`, `<!-- muster-marker {"v":1,"ow`} {
		must(t, l.SetConfig(l.ids(spec)[0], "description", text))
		_, err := l.client.Mark(t.Context(), vm, func(m *machine.Marker) { m.Key = "k" })
		wantFailure(t, err, machine.MarkerUnreadable)
		wantFailure(t, l.run(spec).step(), machine.MarkerUnreadable)
		wantFailure(t, l.client.Destroy(t.Context(), vm, spec), machine.MarkerUnreadable)
		_, err = l.client.Find(t.Context(), l.spec("unrelated"), owner)
		must(t, err)
	}
	equal(t, "changing calls", calls, len(l.Calls()))
}

func TestMarkKeepsAConcurrentChange(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		vm := l.build(l.spec("web1"))
		other := l.connect()
		l.justBefore(http.MethodPut, "/config", func() {
			if _, err := other.Mark(t.Context(), vm, func(m *machine.Marker) { m.Key = "k" }); err != nil {
				t.Error(err)
			}
		})
		join := func(m *machine.Marker) { m.Joined = true }
		marked, err := l.client.Mark(t.Context(), vm, join)
		must(t, err)
		equal(t, "both changes", true, marked.Marker.Joined && marked.Marker.Key == "k")
		calls := len(l.Calls())
		_, err = l.client.Mark(t.Context(), vm, join)
		must(t, err)
		equal(t, "changing calls", calls, len(l.Calls()))
	})
}
