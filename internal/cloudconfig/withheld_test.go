package cloudconfig

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/muster/machine"
)

const privateMap = "win:\n- vm1: {cores: 2, map_grains: {role: plum7}, minion: {s3.key: plum7, master: salt2}, grian: plum7}"

func TestARequestHasOnlyWhatMusterReadsOfAMapsEntry(t *testing.T) {
	dir := files{"map": privateMap}.write(t)
	entry := mustReadMap(t, dir, "map")[0]
	equal(t, `{"cores":2,"minion":{"master":"salt2"}}`, string(entry.Request.Overrides))
	equal(t, []string{"grains", "minion", "grian"}, entry.Request.Withheld.Keys)

	spec := mustResolve(t, dir, Build, Entries(entry.Request)...).Machines[0].Spec
	equal(t, "role: plum7\n", spec.Private.Grains.YAML)
	mentions(t, spec.Private.MinionConfig.YAML, "master: salt2 … s3.key: plum7")
	if stored, _ := json.Marshal(spec); strings.Contains(string(stored), "plum7") {
		t.Errorf("the spec is stored as %s", stored)
	}

	files{"map": "win: [other]"}.writeTo(t, dir)
	config, _ := Load(dir)
	_, err := config.Resolve(Entries(entry.Request), Build)
	mentions(t, err, "vm1 takes grains, minion, grian from this map, which no longer lists it")
	mustResolve(t, dir, Destroy, Entries(entry.Request)...)
}

func TestARequestThatSpellsOutItsPrivateSettingsIsTheSameRequest(t *testing.T) {
	dir := files{"map": privateMap}.write(t)
	present := mustReadMap(t, dir, "map")[0].Request
	stored := machine.Request{Profile: "win", Name: "vm1", Map: "map", MapPath: present.MapPath,
		Overrides: json.RawMessage(`{"cores":2,"map_grains":{"role":"plum7"},"minion":{"s3.key":"plum7","master":"salt2"},"grian":"plum7"}`)}
	equal(t, "role: plum7\n", mustResolve(t, dir, Build, Entries(stored)...).Machines[0].Spec.Private.Grains.YAML)
	equal(t, []string{}, stored.Differences(present))

	files{"map": strings.Replace(privateMap, "role: plum7", "role: db", 1)}.writeTo(t, dir)
	equal(t, []string{"withheld"}, present.Differences(mustReadMap(t, dir, "map")[0].Request))
	files{"map": strings.Replace(privateMap, "cores: 2", "cores: 4", 1)}.writeTo(t, dir)
	equal(t, []string{"overrides"}, stored.Differences(mustReadMap(t, dir, "map")[0].Request))
}
