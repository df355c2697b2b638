//go:build windows

package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// config is the part of a minion's configuration that the stand-in obeys.
type config struct {
	ID                 string         `yaml:"id"`
	Master             masters        `yaml:"master"`
	MasterFinger       string         `yaml:"master_finger"`
	RootDir            string         `yaml:"root_dir"`
	PKIDir             string         `yaml:"pki_dir"`
	VerifyEnv          bool           `yaml:"verify_env"`
	RejectedRetry      bool           `yaml:"rejected_retry"`
	AcceptanceWaitTime float64        `yaml:"acceptance_wait_time"`
	Grains             map[string]any `yaml:"grains"`
}

// masters is one name or a list.
type masters []string

func (m *masters) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*m = masters{node.Value}
		return nil
	}
	return node.Decode((*[]string)(m))
}

func (c config) retryDelay() time.Duration {
	return max(100*time.Millisecond, time.Duration(c.AcceptanceWaitTime*float64(time.Second)))
}

// defaultRoot returns the root that a running minion uses. The installers choose by
// another rule.
func defaultRoot(r release) string {
	if !r.relocatable() {
		return legacyRoot
	}
	if root := registered(saltKey, "root_dir"); root != "" {
		return under(root)
	}
	if exists(under(legacyRoot, "conf")) {
		return legacyRoot
	}
	return under(modernRoot)
}

// loadConfig reads minion and then minion.d\*.conf, which overrides it. Grains set there
// override those in the grains file.
func loadConfig(folder, root string) (config, error) {
	c := config{Master: masters{"salt"}, RootDir: root, VerifyEnv: true, AcceptanceWaitTime: 10}
	settings, err := readMapping(filepath.Join(folder, "minion"))
	if err != nil {
		return c, err
	}
	included := map[string]any{}
	paths, _ := filepath.Glob(filepath.Join(folder, "minion.d", "*.conf"))
	for _, path := range paths {
		more, err := readMapping(path)
		if err != nil {
			return c, err
		}
		merge(included, more)
	}
	maps.Copy(settings, included)
	if c.Grains, err = readMapping(filepath.Join(folder, "grains")); err != nil {
		return c, err
	}
	var node yaml.Node
	if err := node.Encode(settings); err != nil {
		return c, err
	}
	if err := node.Decode(&c); err != nil {
		return c, fmt.Errorf("in the configuration under %s: %w", folder, err)
	}
	if filepath.VolumeName(c.PKIDir) == "" {
		c.PKIDir = filepath.Join(c.RootDir, cmp.Or(c.PKIDir, `conf\pki\minion`))
	}
	return c, nil
}

func readMapping(path string) (map[string]any, error) {
	text, err := os.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var mapping map[string]any
	if err := yaml.Unmarshal(text, &mapping); err != nil {
		return nil, fmt.Errorf("%s - %w", path, err)
	}
	if mapping == nil {
		mapping = map[string]any{}
	}
	return mapping, nil
}

// merge combines included files: mappings merge, lists join, and the later scalar wins.
func merge(into, from map[string]any) {
	for name, value := range from {
		switch old := into[name].(type) {
		case map[string]any:
			if more, ok := value.(map[string]any); ok {
				merge(old, more)
				continue
			}
		case []any:
			if more, ok := value.([]any); ok {
				value = slices.Concat(old, more)
			}
		}
		into[name] = value
	}
}

// minionID is the configured id, the cached one, or the host's name, which it then caches.
func minionID(c config, folder, fqdn string) (string, error) {
	if c.ID != "" {
		return c.ID, nil
	}
	cache := filepath.Join(folder, "minion_id")
	text, _ := os.ReadFile(cache)
	if id := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); id != "" {
		return id, nil
	}
	return fqdn, writeFile(cache, []byte(fqdn))
}
