// Package minionconf works out the configuration files that a minion gets,
// whatever its operating system.
//
// Start with Files.
package minionconf

import (
	"slices"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/saltkey"
	"example.com/muster/machine"
)

// The files that Muster writes in Salt's configuration folder. Those in minion.d
// load in sorted order, and all of them override the main file.
const (
	mainFile     = "minion"
	grainsFile   = "grains"
	defaultsFile = "minion.d/00-muster.conf"
	overlayFile  = "minion.d/zz-muster.conf"
)

// File is one in the configuration folder. Empty content means that there is none.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// IsGrains reports whether f is the file of static grains.
func (f File) IsGrains() bool { return f.Path == grainsFile }

// Found is the configuration that a machine has today.
type Found struct {
	Salt  guest.Installed `json:"salt"`
	Files []File          `json:"files"`
	// FullPath spells a file's path as the guest does, for errors.
	FullPath func(path string) string `json:"-"`
}

// Files returns what to write for c, and the values in it that may be secrets.
// It calls read only if the machine's own configuration is to be preserved.
func Files(c guest.Configuration, read func() (Found, error)) (files []File, secrets []string, err error) {
	config, err := parseSettings("the profile's minion settings", c.Config)
	if err != nil {
		return nil, nil, err
	}
	grains, err := parseSettings("the profile's grains", c.Grains)
	if err != nil {
		return nil, nil, err
	}
	if id := config.get("id"); id != nil && id.Value != c.MinionID {
		return nil, nil, machine.Fail(machine.BadInput, "the minion settings give the id %q to the minion %q", id.Value, c.MinionID).
			WithRemedy("Remove id from the profile's minion settings.")
	}

	if c.Preserve {
		found, err := read()
		if err != nil {
			return nil, nil, err
		}
		if files, err = mergedFiles(found, c, config, grains); err != nil {
			return nil, nil, err
		}
	} else {
		defaults := defaultsBeside(config)
		if config.get("id") == nil {
			defaults.set("id", text(c.MinionID))
		}
		files = []File{{mainFile, c.Config}, {grainsFile, c.Grains}, {defaultsFile, defaults.String()}}
	}
	// Any value may be a secret; short ones would only garble a message.
	return files, slices.DeleteFunc(append(config.values(), grains.values()...), func(v string) bool { return len(v) < 6 }), nil
}

// defaultsBeside returns what Muster sets where the user has set nothing. Without
// rejected_retry a minion that is denied once exits, and stays down for a minute.
func defaultsBeside(all ...settings) settings {
	defaults := newSettings()
	if !slices.ContainsFunc(all, func(s settings) bool { return s.get("rejected_retry") != nil }) {
		defaults.set("rejected_retry", truth())
	}
	return defaults
}

// mergedFiles returns the files that bring a machine's own configuration into
// line. Where it already means the same there are none, and its minion runs on.
func mergedFiles(found Found, c guest.Configuration, config, grains settings) ([]File, error) {
	own, err := readOwnSettings(found)
	if err != nil {
		return nil, err
	}
	config.set("id", text(c.MinionID))

	files := []File{}
	if changes := own.config.changedBy(config); !changes.empty() {
		own.overlay.replace(changes)
		files = append(files, File{overlayFile, own.overlay.String()})
	}
	if changes := own.grains.changedBy(grains); !changes.empty() {
		own.grains.replace(changes)
		files = append(files, File{grainsFile, own.grains.String()})
	}
	key, err := saltkey.Fingerprint(found.Salt.PublicKey)
	if newKey := err != nil || key != c.Key; newKey {
		if defaults := defaultsBeside(own.config, config); !defaults.empty() {
			files = append(files, File{defaultsFile, defaults.String()})
		}
	}
	return files, nil
}

// ownSettings is what a machine's minion reads today.
type ownSettings struct {
	// config is the outcome of all files, overlay among them.
	config, overlay, grains settings
}

func readOwnSettings(found Found) (ownSettings, error) {
	salt := found.Salt
	files := found.Files
	own := ownSettings{config: newSettings(), overlay: newSettings(), grains: newSettings()}
	own.config.set("master", text("salt"))
	own.config.set("id", text(salt.MinionID))
	included := newSettings()
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	for _, file := range files {
		parsed, err := parseSettings(found.FullPath(file.Path), file.Content)
		if err != nil {
			return own, err
		}
		switch file.Path {
		case mainFile:
			own.config.replace(parsed)
		case grainsFile:
			own.grains = parsed
		default:
			included.replace(included.changedBy(parsed))
		}
		if file.Path == overlayFile {
			own.overlay = parsed
		}
	}
	own.config.replace(included)
	return own, nil
}
