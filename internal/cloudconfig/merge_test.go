package cloudconfig

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomValue draws from few keys, so that layers often meet.
func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(6); {
	case depth == 0, kind < 3 && depth < 3:
		mapping := map[string]any{}
		for range random.IntN(4) {
			mapping[string(rune('a'+random.IntN(3)))] = randomValue(random, depth+1)
		}
		return mapping
	case kind == 3:
		return []any{random.IntN(3), random.IntN(3)}
	case kind == 4:
		return nil
	}
	return random.IntN(100)
}

// strongest states the rule from the top down, where the code works from the
// bottom up: the last value wins, and a mapping also takes the keys of the
// mappings directly below it.
func strongest(layers []any) any {
	top := layers[len(layers)-1]
	if _, isMapping := top.(map[string]any); !isMapping {
		return top
	}
	byKey := map[string][]any{}
	for i := len(layers) - 1; i >= 0; i-- {
		mapping, isMapping := layers[i].(map[string]any)
		if !isMapping {
			break
		}
		for key, value := range mapping {
			byKey[key] = append([]any{value}, byKey[key]...)
		}
	}
	merged := map[string]any{}
	for key, values := range byKey {
		merged[key] = strongest(values)
	}
	return merged
}

func TestMergeOfRandomLayers(t *testing.T) {
	dir := files{}.write(t)
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		var layers []any
		grains := func() string {
			layers = append(layers, randomValue(random, 0))
			text, _ := json.Marshal(layers[len(layers)-1])
			return "grains: " + string(text)
		}
		f := files{"cloud": grains(), "cloud.providers": testProviders + "  " + grains()}
		profiles := []string{baseProfile, "old: {extends: base, " + grains() + "}\n", "mid: {extends: old, " + grains() + "}\n", "win: {extends: mid, " + grains() + "}\n"}
		random.Shuffle(len(profiles), func(i, j int) { profiles[i], profiles[j] = profiles[j], profiles[i] })
		overwrite(t, dir, f.with("cloud.profiles", strings.Join(profiles, "")).with("map", "win:\n- a: {"+grains()+"}\n- b"))

		// As in Salt, a profile is merged with its ancestors before it meets the provider.
		shared := []any{layers[0], layers[1], strongest(layers[2:5])}
		entries := mustReadMap(t, dir, "map")
		machines := mustResolve(t, dir, Build, entries...).Machines
		sent := mustResolve(t, dir, Build, Entries(entries[0].Request)...).Machines[0]
		label := fmt.Sprint("seed ", seed)
		want := strongest(append(shared, layers[5]))
		equal(t, []any{label, want, want, strongest(shared)}, []any{label, machines[0].Settings()["grains"], sent.Settings()["grains"], machines[1].Settings()["grains"]})
	}
}
