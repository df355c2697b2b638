package fastlinux

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/muster/internal/lab/minionkey"
)

const (
	root             = "/etc/salt"
	includes         = root + "/minion.d/"
	holdFile         = includes + "zzzz-muster-hold.conf"
	defaultKeyFolder = root + "/pki/minion"
	cachedMasterKey  = "/minion_master.pub"
	minionLog        = "/var/log/salt/minion"
	staging          = "/var/lib/muster/staging"
	previousPair     = staging + "/previous"

	maxLogLines = 40
)

// files is a disk, by absolute path. A folder exists while it holds a file.
type files map[string]string

func (f files) under(folder string) []string {
	prefix := path.Clean(folder) + "/"
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (f files) remove(paths ...string) {
	for _, name := range paths {
		delete(f, name)
	}
}

// configuration lists the minion's files in the order that it reads them.
func (f files) configuration() []string {
	included := slices.DeleteFunc(f.under(includes), func(name string) bool { return path.Ext(name) != ".conf" })
	return append([]string{root + "/minion"}, included...)
}

func (f files) pairIn(folder string) (minionkey.Pair, bool) {
	pair := minionkey.Pair{Private: f[folder+"/minion.pem"], Public: f[folder+"/minion.pub"]}
	return pair, pair.Private != "" && pair.Public != ""
}

func (f files) putPair(folder string, pair minionkey.Pair) {
	f[folder+"/minion.pem"] = pair.Private
	f[folder+"/minion.pub"] = pair.Public
}

var settingLine = regexp.MustCompile(`(?m)^["']?(\w+)["']?:[ \t]*["']?([^"'\s#]*)`)

// setting reads one setting line by line, as the scripts do, which have no YAML parser.
func (g *Guest) setting(name string) string {
	value, _ := g.findSetting(name)
	return value
}

func (g *Guest) findSetting(name string) (value, where string) {
	for _, file := range g.files.configuration() {
		for _, line := range settingLine.FindAllStringSubmatch(g.files[file], -1) {
			if line[1] == name {
				value = line[2]
				where = file
			}
		}
	}
	return value, where
}

func (g *Guest) keyFolder() string { return path.Clean(cmp.Or(g.setting("pki_dir"), defaultKeyFolder)) }

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:])
}

func lastLines(text string) []string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return lines[max(len(lines)-maxLogLines, 0):]
}
